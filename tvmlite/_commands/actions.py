"""The commands: each takes the parsed options, and raises a TVMError if it fails."""

import re
import statistics
import time
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from tvmlite._commands.arrays import gather_inputs, made_up_inputs, read_arrays, write_arrays
from tvmlite._core.errors import TVMValueError
from tvmlite._core.run.thread_pool import num_threads, set_num_threads
from tvmlite._deploy.vm.executable import read_model_as_it_is
from tvmlite._deploy.vm.interface import TensorInfo
from tvmlite._deploy.vm.model import Model, load
from tvmlite._frontends import entry
from tvmlite._frontends.common.imported import AmbiguousEntry, Summary, UnsupportedOperators, abridged, shape_text
from tvmlite._runtime.file_format import MAGIC
from tvmlite._runtime.measuring.progress import is_watched, progress
from tvmlite._runtime.measuring.timing import measure
from tvmlite._runtime.platform import PLATFORM
from tvmlite._tuning.request import MissingSamples, Request

_SAMPLE_MILLISECONDS = 50
_HEAD_BYTES = 64


def compile_and_save(options: Namespace) -> None:
    output = _writable(options.output or Path(f"{options.model.stem}.tvmlite"), options)
    if _names_a_library(output):
        _export_library(output, options)
        return
    if options.name or options.cc:
        raise TVMValueError(f"--name and --cc apply to a library, whose name ends in .so, but the output is {output}")
    if not options.output and output.exists() and not _head_of(output).startswith(MAGIC):
        raise TVMValueError(f"cannot write {output}: it is not a compiled model. To replace it, name it with -o")
    _compiled(options).save(output)
    print(f"wrote {output}")


def _export_library(library: Path, options: Namespace) -> None:
    from tvmlite._deploy.vm.library.export import header_beside

    name = "net" if options.name is None else options.name
    header = header_beside(library, name)
    _refuse_shapes_of_saved(options)
    model = _opened(options, lambda path: Model(*read_model_as_it_is(path)))
    with progress(f"linking {library.name}"):
        model.export_library(library, name, options.cc)
    print(f"wrote {library} and {header}")


def run(options: Namespace) -> None:
    output = options.output and _writable(options.output, options)
    if output and output.suffix not in (".npy", ".npz"):
        raise TVMValueError(f"the output file must end in .npy or .npz, got {output}")
    _refuse_shapes_of_saved(options)
    model = _opened(options)
    names = [info.name for info in model.outputs]
    if output and output.suffix == ".npy" and len(names) != 1:
        raise TVMValueError(f"a .npy file holds one array, but the model has the outputs {names}: write a .npz file")
    by_position, by_name = gather_inputs(options.inputs, [info.name for info in model.inputs])
    with progress("running"):
        results = model.run(*by_position, **by_name)
    for name, array in results.items():
        print(f"{name}: {array.dtype} {shape_text(array.shape)}" + ("" if output else f"\n{array}"))
    if output:
        write_arrays(output, results)


def inspect(options: Namespace) -> None:
    from tvmlite._frontends.summary import summarize

    error = None
    with progress(f"reading {options.model.name}"):
        if _is_saved(options.model):
            model = load(options.model)
            summary = Summary("a compiled tvmlite model", _described(model.inputs), _described(model.outputs))
        else:
            summary, error = summarize(options.model, options.shapes, options.entry)
    if isinstance(error, AmbiguousEntry):
        for name in error.names:
            inspect(Namespace(**vars(options) | {"entry": name}))
        return
    print(f"{options.model}: {summary.kind}" + (f", entry {options.entry}" if options.entry else ""))
    _print_table("inputs", summary.inputs)
    _print_table("outputs", summary.outputs)
    _print_table("operators", sorted(summary.operators.items()))
    if isinstance(error, UnsupportedOperators):
        _print_table("unsupported operators", [(name, abridged(places)) for name, places in error.operators.items()])
    elif error:
        raise error
    else:
        print("all operators are supported")


def bench(options: Namespace) -> None:
    start = time.perf_counter()
    model = _opened(options)
    print(f"{'loaded' if _is_saved(options.model) else 'compiled'} in {time.perf_counter() - start:.2f} s")
    by_position, by_name = gather_inputs(options.inputs, [info.name for info in model.inputs])
    if not options.inputs:
        by_name = made_up_inputs(model.inputs, options.shapes)
        _print_table("made-up inputs", [(name, f"{a.dtype} {shape_text(a.shape)}") for name, a in by_name.items()])
    samples = []
    with progress("timing") as report:
        for done in range(options.repeat):
            samples.append(1e3 * measure(lambda: model(*by_position, **by_name), 1, 1, _SAMPLE_MILLISECONDS).mean)
            report(done + 1, options.repeat)
    spread = f"least {min(samples):.4g}, most {max(samples):.4g}, samples {len(samples)}, threads {num_threads()}"
    print(f"median {statistics.median(samples):.4g} ms per call ({spread})")
    if options.profile:
        print(model.profile(*by_position, **by_name))


def export(options: Namespace) -> None:
    if _names_a_library(options.folder) and not options.folder.is_dir():
        raise TVMValueError(f"export writes a folder of C. For a shared library, use compile -o {options.folder}")
    samples = options.samples and read_arrays(options.samples)
    if isinstance(samples, dict) and "inputs" in samples:
        samples = samples["inputs"]
    with progress(f"exporting {options.model.name}"):
        chosen = {"shapes": options.shapes, "entry": options.entry}
        report = entry.export(options.model, options.folder, options.name, sample_inputs=samples, **chosen)
    print(report)


def _names_a_library(path: Path) -> bool:
    return re.search(r"\.so(\.\d+)*$", path.name) is not None


def _head_of(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            return stream.read(_HEAD_BYTES)
    except OSError:
        # Reading it as a model file says what is wrong.
        return b""


def _is_saved(path: Path) -> bool:
    head = _head_of(path)
    return head.startswith(MAGIC) or PLATFORM.object_format.is_shared_library(head)


def _refuse_shapes_of_saved(options: Namespace) -> None:
    if options.shapes and _is_saved(options.model):
        raise TVMValueError(f"--shape applies to compiling, and {options.model} is compiled already")


def _compiled(options: Namespace) -> Model:
    if options.command == "compile" and options.inputs and options.tune is None:
        raise TVMValueError("--samples are for tuning: give --tune too")
    compile_ = partial(entry.compile_source, options.model, None, options.shapes, options.target, options.entry)
    with progress("compiling kernels") as report:
        if options.tune is None:
            model = compile_(None, report, options.tensors)
        else:
            try:
                model = compile_(Request(options.tune, _samples(options)), None, options.tensors)
            except MissingSamples as error:
                raise TVMValueError(
                    f"{error.wanted}. Give {'--samples' if options.command == 'compile' else 'inputs'}"
                ) from None
    # A terminal has been shown this already.
    if model.tuning and not is_watched():
        print(model.tuning)
    return model


def _samples(options: Namespace) -> Mapping[str, object]:
    """Return the inputs that the command line gives, by name."""
    if not options.inputs:
        return {}
    from tvmlite._frontends.summary import summarize

    names = [name for name, _ in summarize(options.model, options.shapes, options.entry)[0].inputs]
    by_position, by_name = gather_inputs(options.inputs, names)
    return dict(zip([name for name in names if name not in by_name], by_position)) | by_name


def _opened(options: Namespace, read: Callable[[Path], Model] = load) -> Model:
    if getattr(options, "threads", None):
        set_num_threads(options.threads)
    if not _is_saved(options.model):
        return _compiled(options)
    settings = {
        "--target": options.target,
        "--entry": options.entry,
        "--tune": options.tune,
        "--tensor": options.tensors,
    }
    for flag, value in settings.items():
        if value is not None:
            raise TVMValueError(f"{flag} applies to compiling, and {options.model} is compiled already")
    return read(options.model)


def _writable(output: Path, options: Namespace) -> Path:
    """Return `output`, after the checks that should not wait for a long compilation."""
    if not output.parent.is_dir() or output.is_dir():
        raise TVMValueError(f"cannot write {output}: {'it is a folder' if output.is_dir() else 'no such folder'}")
    if output.exists() and options.model.exists() and output.samefile(options.model):
        raise TVMValueError(f"cannot write {output}: it is the model itself")
    return output


def _described(tensors: Sequence[TensorInfo]) -> list[tuple[str, str]]:
    return [(info.name, f"{info.dtype} {shape_text(info.shape)}") for info in tensors]


def _print_table(title: str, rows: Sequence[tuple[str, object]]) -> None:
    if rows:
        width = max(len(name) for name, _ in rows)
        print(f"{title}:", *(f"  {name:<{width}}  {text}" for name, text in rows), sep="\n")


COMMANDS = {"compile": compile_and_save, "run": run, "inspect": inspect, "bench": bench, "export": export}
