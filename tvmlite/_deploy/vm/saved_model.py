"""The file of a saved model: a JSON header, then bytecode, object code and weights. It holds no pickle.

Loading generates no code. The weights stay in the one buffer that the file is read into.
"""

import numpy

from tvmlite._core.errors import TVMError
from tvmlite._deploy.vm.executable import Executable
from tvmlite._deploy.vm.interface import Interface
from tvmlite._deploy.vm.model import Model
from tvmlite._runtime.disk import AnyPath, path_text
from tvmlite._runtime.file_format import FileFormat
from tvmlite._runtime.program import Program

MODEL = FileFormat("model", 2)


def save(model: Model, path: AnyPath) -> None:
    executable = model._executable
    objects = {code: number for number, code in enumerate(dict.fromkeys(p.code for p in executable._programs))}
    header = {
        "entry": model._entry,
        "functions": executable._functions,
        "exported": {name: [number, face.to_json()] for name, (number, face) in executable._exported.items()},
        "kernels": [[objects[program.code], program.describe()] for program in executable._programs],
        "kernel_results": executable._kernel_results,
        "messages": executable._messages,
        "object_count": len(objects),
    }
    MODEL.save(path, header, [executable._code, *objects, *executable._constants])


def load(path: AnyPath) -> Model:
    """Return the model that `Model.save` wrote. The file holds machine code, so load only one that you trust."""
    header, (code, *blobs) = MODEL.load(path)
    programs = [Program.from_description(description, blobs[number]) for number, description in header["kernels"]]
    for cpu in dict.fromkeys(program.cpu for program in programs):
        if obstacle := cpu.obstacle():
            raise TVMError(f"cannot load {path_text(path)!r}: {obstacle}. Compile the model again on this machine")
    executable = Executable(
        numpy.frombuffer(code, "int64"),
        header["functions"],
        {name: (number, Interface.from_json(face)) for name, (number, face) in header["exported"].items()},
        programs,
        header["kernel_results"],
        [numpy.frombuffer(blob, "uint8") for blob in blobs[header["object_count"] :]],
        header["messages"],
    )
    executable._link()
    return Model(executable, header["entry"])
