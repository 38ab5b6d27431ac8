"""Write the pages on performance, a chart and the full report from the results that the benchmarks left."""

import argparse
import re
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from harness.charts import BLUE, ORANGE, RatioChart
from harness.formatting import format_figure, format_ratio, markdown_table
from harness.full_report import full_report, tally
from harness.results import RESULTS, Row, Table, load_tables

CHART = "performance.svg"


class Line(NamedTuple):
    """One line of the page. It sums up the rows of `table` whose work begins as the pattern `work` says."""

    label: str
    table: str
    work: str
    is_in_chart: bool = False

    def rows(self, tables: Sequence[Table], threads: int) -> list[Row]:
        rows = [row for table in tables if table.name == self.table for row in table.rows]
        return [row for row in rows if re.match(self.work, row.work) and row.threads == threads]


# Rows are chosen by their kind, never by how well they did.
SECTIONS = {
    "Compiling": [
        Line("Add, product and softmax, to the first call", "Compiling kernels", r"Definition.*: \w+$", True),
        Line("The same without a schedule", "Compiling kernels", r"Definition.*unscheduled"),
        Line("ResNet-18", "Models", "Compiling ResNet-18", True),
        Line("ResNet-18 and MiniLM, from the file", "Models", "From the file"),
        Line("The same from the cache, in a new process", "Models", "From the cache", True),
        Line("Importing `te`", "Core", "import tvmlite.te"),
    ],
    "Kernels": [
        Line("Those three kernels", "Compiling kernels", r"Run time: \w+$"),
        Line("1024³ matrix product, scheduled by hand", "Matrix product", "1024³, by hand", True),
        Line("The same with `auto_schedule`", "Matrix product", "1024³, automatic"),
        Line("Dense layers", "Operators", "dense", True),
        Line("Convolutions of ResNet-18, and a depthwise one", "Operators", "conv|depthwise", True),
        Line("Softmax, layer norm, tanh and row sums", "Operators", "softmax|layer norm|tanh|row sums", True),
        Line("Five elementwise operators, fused", "Operators", "Five elementwise"),
        Line("Sorts and top-k", "Sorting", "", True),
        Line("A tiny call on NumPy arrays", "Calls", ".*three NumPy arrays$"),
        Line("A tiny call on torch tensors", "Calls", ".*three torch tensors"),
    ],
    "Users' own kernels, under `auto_schedule`": [
        Line("All of them", "User kernels", "(?!Beside|Geometric|Memory)", True),
        Line("Stencils", "User kernels", "Box|5×5|Jacobi|Heat|Game|Sharpen"),
        Line("Pipelines of stencils", "User kernels", "Separable|Harris|RGB"),
        Line("Sums down columns, sparse products and a histogram", "User kernels", "Column|Sparse|Histogram"),
        Line("Tiny, integer and skinny products", "User kernels", "(?!Beside).*[Pp]roduct"),
        Line("All pairs and attention", "User kernels", "N bodies|Nearest|Attention"),
        Line("Math functions", "User kernels", "Black|Damped|tan"),
        Line("A sort, and a strided depthwise convolution", "User kernels", "Sort|Depthwise"),
        Line("The image kernels beside Halide", "User kernels", "Beside Halide", True),
        Line("Memory of attention at length 4,096", "User kernels", "Memory"),
    ],
    "Models": [
        Line("MiniLM at three sizes, and ResNet-18", "Models", r"MiniLM \d|ResNet-18 batch", True),
        Line("The same from C, through their libraries", "Libraries", ""),
        Line("Loading them", "Models", "Loading"),
        Line("Their peak memory", "Models", "Peak memory"),
        Line("An MLP with an open batch size", "Graphs", r"MLP at batch \d+, \d threads?$"),
        Line("The same beside a fixed batch size", "Graphs", "MLP.*dynamic beside static"),
    ],
    "Tuning": [
        Line("A trial of an AutoTVM template, on one core", "Tuning", "A trial"),
        Line("Users' kernels after 5 s each", "Tuning", "After 5 s"),
        Line("A product, a convolution and a stencil after 10 s", "Tuning", "After 10 s"),
        Line("MiniLM and ResNet-18 after 60 s", "Tuning", "After 60 s"),
    ],
    "TFLite models": [
        Line("Exported C, built with `cc -O2` for the host", "Embedded", ".*: C,", True),
        Line("Its workspace", "Embedded", ".*: workspace"),
        Line("`tvmlite.compile`", "Embedded", ".*: JIT"),
    ],
    "Arm, by `llvm-mca`": [Line("The inner loop of float32 products on Neoverse N1", "Arm", "")],
}


def _deployed(*lines: tuple[str, str]) -> list[Line]:
    return [Line(label, "Deployed models", work) for label, work in lines]


MODEL_SECTIONS = {
    "All models": _deployed(("Each counted once", "Mean of all"), ("Those in 8 or 4 bits", "Mean of the quantized")),
    "SmolLM2-135M": _deployed(
        ("All 30 layers", "smollm2:"),
        ("4 layers, by each of torch's exporters", "smollm2_4layers(_opset23)?:"),
        ("4 layers in float16", "smollm2_4layers_fp16"),
        ("4 layers in int8", "smollm2_4layers_int8"),
        ("4 layers in 4 bits", "smollm2_4layers_q4"),
        ("All of those on a prompt of 32 tokens", "smollm2.*prompt"),
        ("Token by token", "smollm2.*tokens"),
        ("The same at a context of 1,024", "smollm2.*context"),
        ("One token at batch 32", "smollm2.*batch"),
        ("A token of all 30 layers in 4 bits", "A token"),
    ),
    "Other models": _deployed(
        ("MiniLM on 64 tokens: plain, fused and optimised", "minilm(_fused|_optimized)?,"),
        ("MiniLM in int8", "minilm_int8"),
        ("Whisper-tiny's encoder", "whisper_encoder"),
        ("Its decoder", "whisper_decoder"),
        ("A Piper voice", "piper"),
        ("MobileNetV2: plain and optimised", "mobilenet_v2(_optimized)?,"),
        ("MobileNetV2 in int8: pairs, and `QLinear` operators", "mobilenet_v2_q"),
        ("An LSTM of two layers in both directions", "lstm"),
    ),
    "Single operators": _deployed(("Suppression", "Suppress"), ("DFT and STFT", "DFT|STFT"), ("Loops", "Loop")),
    "Sizes": _deployed(
        ("Saved models", "Saved size"),
        ("Peak memory of a process that compiles a file of over 100 MB", "Memory to compile the large"),
        ("The same for smaller files", "Memory to compile the small"),
    ),
}

PYTORCH_SECTIONS = {
    title: [
        Line("All five programs", "PyTorch", work),
        *(Line(name, "PyTorch", f"{work} of {name}") for name in ("BERT", "Llama", "ResNet", "ConvNeXt", "Chain")),
    ]
    for title, work in (("To the end of the first call", "First call"), ("Later calls", "Later calls"))
}

INTRODUCTION = """\
# {title}

<!-- Written by `make bench-peers`. To change the text, edit bench/harness/performance_page.py. -->

{opening}

Each figure is the peer's time or size over tvmlite's, so more than 1× is better. One case shows tvmlite's own figure in
brackets. Several cases show their geometric mean, and in brackets the worst and the best."""


class Page(NamedTuple):
    file: str
    title: str
    opening: str
    sections: dict[str, list[Line]]

    def own(self, tables: Sequence[Table]) -> list[Table]:
        """Return the tables that it shows."""
        names = {line.table for lines in self.sections.values() for line in lines}
        return [table for table in tables if table.name in names]


MAIN = Page("performance.md", "Performance", f"![Speed beside peers]({CHART})", SECTIONS)
MODELS = Page(
    "deployed-models.md",
    "Speed of deployed models",
    "These are ONNX files as their users export, quantize and optimise them. [Performance](performance.md) has others.",
    MODEL_SECTIONS,
)

PYTORCH = Page(
    "pytorch-speed.md",
    "Speed of `torch.compile`",
    """\
These are [PyTorch programs](pytorch.md) in float32, without gradients: BERT and Llama with 4 layers of width 256 on 64
tokens, ResNet and ConvNeXt with 8 blocks on a 128×128 image, and a chain of elementwise operators and reductions on a
512×1,024 matrix. Each first call is timed once, in a new process with empty caches, and includes torch's tracing.""",
    PYTORCH_SECTIONS,
)

METHOD = """\
## Method

{machines}

`make bench-peers` measures all of this, and [its report](../bench/README.md) has each case.

- tvmlite and its peers take turns in one process, with the same inputs and the same number of threads. A figure is the
  median of its turns, after a warm-up. Where there are several peers, the fastest counts.
- Each timed build has sizes or constants of its own, so no cache answers. Imports and peak memory are measured in new
  processes.
- Ratios are rounded down. On a shared machine they move from run to run, most of all on 2 threads."""


def _mean(rows: Sequence[Row]) -> float:
    return rows[0].ratio if len(rows) == 1 else statistics.geometric_mean(row.ratio for row in rows)


def _peers(rows: Sequence[Row]) -> str:
    return ", ".join(dict.fromkeys(row.peer_name for row in rows))


def _summary(rows: Sequence[Row]) -> str:
    if not rows:
        return ""
    if len(rows) == 1:
        own = format_figure(rows[0].ours, rows[0].unit, digits=3)
        return format_ratio(rows[0].ratio) + (f" ({own})" if own else "")
    ratios = [row.ratio for row in rows]
    return f"{format_ratio(_mean(rows))} ({format_ratio(min(ratios))} to {format_ratio(max(ratios))})"


def _section(title: str, lines: Sequence[Line], tables: Sequence[Table]) -> list[str]:
    measured = [(line.label, line.rows(tables, 1), line.rows(tables, 2)) for line in lines]
    rows = [[label, _peers(one + two), _summary(one), _summary(two)] for label, one, two in measured if one or two]
    if not rows:
        return []
    if any(two for *_, two in rows):
        return [f"## {title}", markdown_table(["Work", "Peer", "1 thread", "2 threads"], rows)]
    return [f"## {title}", markdown_table(["Work", "Peer", "Ratio"], [cells[:-1] for cells in rows])]


def _machines(tables: Sequence[Table]) -> str:
    """Describe the machine, or each machine with its tables if they were not all measured on one."""
    users: dict[str, list[str]] = {}
    for table in tables:
        machine = table.machine
        versions = ", ".join(f"{name} {version}" for name, version in machine.versions.items())
        users.setdefault(f"{machine.cpu}, {machine.cores} cores, {machine.system}.\n{versions}.", []).append(table.name)
    if len(users) == 1:
        return next(iter(users))
    return "\n\n".join(f"{text} ({', '.join(names)})" for text, names in users.items())


def page(tables: Sequence[Table], kind: Page = MAIN) -> str:
    sections = [part for title, lines in kind.sections.items() for part in _section(title, lines, tables)]
    method = METHOD.format(machines=_machines(kind.own(tables)))
    return "\n\n".join([INTRODUCTION.format(title=kind.title, opening=kind.opening), *sections, method]) + "\n"


def chart(tables: Sequence[Table]) -> str:
    bars = {
        f"{title}: {line.label}": rows
        for title, lines in SECTIONS.items()
        for line in lines
        if line.is_in_chart and (rows := line.rows(tables, 1))
    }
    top = max(map(_mean, bars.values()), default=1)
    ticks = [0.5, 1, *(tick for below, tick in zip((0, 2, 5, 10, 20, 50), (2, 5, 10, 20, 50, 100)) if top > below)]
    drawing = RatioChart("How many times faster than the peer", {t: f"{t:g}×" for t in ticks}, 400, note_width=130)
    for label, rows in bars.items():
        ratio = _mean(rows)
        colour = BLUE if ratio >= 1 else ORANGE
        drawing.bar(label.replace("`", ""), ratio, colour, f"{format_ratio(ratio)} {_peers(rows)}")
    return drawing.svg()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m harness.performance_page", description=__doc__)
    parser.add_argument("--results", type=Path, default=RESULTS, help="the folder of results (default: bench/results)")
    parser.add_argument("--docs", type=Path, default=RESULTS.parents[1] / "docs", help="the folder to write to")
    options = parser.parse_args()
    try:
        tables = load_tables(options.results)
    except ValueError as error:
        sys.exit(str(error))
    if not tables:
        sys.exit(f"{options.results} holds no results: run `make bench-peers`")
    for kind in MAIN, MODELS, PYTORCH:
        if kind.own(tables):
            (options.docs / kind.file).write_text(page(tables, kind), "utf-8")
    if MAIN.own(tables):
        (options.docs / CHART).write_text(chart(tables), "utf-8")
    (options.results / "report.md").write_text(full_report(tables), "utf-8")
    print(tally(tables), f"See {options.results / 'report.md'}.")


if __name__ == "__main__":
    main()
