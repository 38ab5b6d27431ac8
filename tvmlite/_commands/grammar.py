"""The command line's grammar. The commands are imported after parsing, so that help and usage errors come at once."""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import tvmlite
from tvmlite._core.errors import TVMError

_SHAPE_HELP = "the shape of an input, such as input=1,3,224,224; may be repeated"
_INPUTS_HELP = "FILE.npy by position, NAME=FILE.npy, or FILE.npz with arrays named after the inputs"
_OUTPUT_HELP = "the file to write; one that ends in .so is a library (default: the model's name + .tvmlite)"
_TENSOR_HELP = "an output or an inner tensor to give, in place of the model's outputs; may be repeated"
_SAMPLES_HELP = f"inputs to tune on, if sizes are open or data decides the work: {_INPUTS_HELP}"


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Return 0 on success, and 1 after printing an error; wrong usage exits with 2."""
    parser = _parser()
    # Inputs may stand on both sides of an option, which a parser with subcommands leaves over.
    options, extra = parser.parse_known_args(argv)
    if extra and (options.command not in ("run", "bench") or any(word.startswith("-") for word in extra)):
        parser.error(f"unrecognized arguments: {' '.join(extra)}")
    options.inputs = [*getattr(options, "inputs", ()), *extra]
    options.shapes = dict(options.shape) or None
    from tvmlite._commands.actions import COMMANDS

    try:
        COMMANDS[options.command](options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (TVMError, MemoryError, OSError) as error:
        print(f"tvmlite: error: {str(error) or 'out of memory'}", file=sys.stderr)
        return 1
    return 0


def _shape(text: str) -> tuple[str, tuple[int | str | None, ...]]:
    name, _, sizes = text.rpartition("=")
    sizes = sizes.strip().strip("()[]")
    words = sizes.split("x") if re.fullmatch(r"[\d?]+(x[\d?]+)+", sizes) else sizes.replace(",", " ").split()
    if not name or not all(re.fullmatch(r"[0-9]+|-1|\?|[^\W\d]\w*", word) for word in words):
        raise argparse.ArgumentTypeError(
            f"expected NAME=SIZES, such as input=1,3,224,224 or ids=batch,128; got {text!r}"
        )
    given = [int(word) if word.isdecimal() else word for word in words]
    return name, tuple(None if size in ("?", "-1") else size for size in given)


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a positive integer, got {text!r}")
    return int(text)


def _seconds(text: str) -> float:
    if not re.fullmatch(r"\d+(\.\d*)?s?", text, re.ASCII):
        raise argparse.ArgumentTypeError(f"expected a number of seconds, got {text!r}")
    return float(text.removesuffix("s"))


def _parser() -> argparse.ArgumentParser:
    description = "Compile and run ONNX, TFLite, StableHLO and PyTorch (.pt2) models."
    parser = argparse.ArgumentParser(prog="tvmlite", description=description)
    parser.add_argument("--version", action="version", version=f"tvmlite {tvmlite.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        sub.add_argument("model", type=Path, help="a model file")
        sub.add_argument("--shape", type=_shape, action="append", default=[], metavar="NAME=SIZES", help=_SHAPE_HELP)
        sub.add_argument("--entry", help="the function to take from a StableHLO file")
        return sub

    compile_ = command("compile", "compile a model, and save it or link it into a library for C programs")
    compile_.add_argument("-o", "--output", type=Path, help=_OUTPUT_HELP)
    compile_.add_argument("--name", help="the prefix of a library's functions, and its header's name (default: net)")
    compile_.add_argument("--cc", help="the C compiler that links a library (default: the usual one for the target)")
    run = command("run", "run a model, or a saved one, on arrays from files")
    run.add_argument("-o", "--output", type=Path, help="a .npy file for one output, or a .npz file (default: print)")
    command("inspect", "show a model's inputs, outputs and operators, and those that tvmlite lacks")
    bench = command("bench", "time a model, or a saved one, on arrays from files or on random ones")
    bench.add_argument("--repeat", type=_positive, default=10, help="the number of samples (default: 10)")
    bench.add_argument("--profile", action="store_true", help="also show the time of each kernel")
    for sub in run, bench:
        sub.add_argument("inputs", nargs="*", metavar="INPUT", help=_INPUTS_HELP)
        sub.add_argument("--threads", type=_positive, help="the number of threads (default: one for each core)")
    for sub in compile_, run, bench:
        sub.add_argument("--target", help='the CPU to compile for, such as "llvm -mcpu=haswell" (default: this one)')
        sub.add_argument("--tune", type=_seconds, metavar="SECONDS", help="spend this long on timing other schedules")
        sub.add_argument("--tensor", action="append", dest="tensors", metavar="NAME", help=_TENSOR_HELP)
    compile_.add_argument("--samples", nargs="+", dest="inputs", default=[], metavar="INPUT", help=_SAMPLES_HELP)
    export = command("export", "write a model of fixed shapes as C")
    export.add_argument("folder", type=Path, help="where to write NAME.c and NAME.h")
    export.add_argument("--name", default="net", help="the prefix of the files and of the C names (default: net)")
    export.add_argument("--samples", type=Path, help="a .npy or .npz file of inputs, for a main.c that checks the C")
    return parser
