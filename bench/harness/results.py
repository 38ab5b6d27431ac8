"""What a run of the benchmarks finds, and how it is kept: one JSON file for each table."""

import json
import math
import os
import platform
import re
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path

from harness.formatting import format_figure, format_ratio

RESULTS = Path(__file__).parents[1] / "results"
FORMAT_VERSION = 2
PACKAGES = (
    "numpy", "llvmlite", "apache-tvm", "numba", "halide", "torch", "onnxruntime", "ai-edge-litert", "tflite-micro",
)  # fmt: skip
PHASES = "Phases"


@dataclass(frozen=True)
class Row:
    """Our figure beside a peer's. The ratio is theirs over ours, so more is better. A mean has only a ratio."""

    table: str
    work: str
    ours: float | None
    peer: float | None
    peer_name: str
    unit: str
    ratio: float
    floor: float | None
    goal: float | None

    HEADER = ("Work", "tvmlite", "Peer", "Ratio", "Floor", "Goal")

    @property
    def misses_floor(self) -> bool:
        return self.floor is not None and self.ratio < self.floor

    @property
    def threads(self) -> int:
        return 2 if "2 threads" in self.work else 1

    def cells(self) -> list[str]:
        limits = [
            "" if limit is None else f"{limit:.3g}× {'met' if self.ratio >= limit else 'MISSED'}"
            for limit in (self.floor, self.goal)
        ]
        peer = f"{self.peer_name} {format_figure(self.peer, self.unit)}".strip()
        return [self.work, format_figure(self.ours, self.unit), peer, format_ratio(self.ratio), *limits]


@dataclass(frozen=True)
class Breakdown:
    """The seconds of each phase of one workload."""

    work: str
    phases: dict[str, float]

    HEADER = ("Work", "Total", "Phases")

    def cells(self) -> list[str]:
        parts = ", ".join(f"{phase} {format_figure(seconds, 's', digits=2)}" for phase, seconds in self.phases.items())
        return [self.work, format_figure(sum(self.phases.values()), "s"), parts if len(self.phases) > 1 else ""]


@dataclass(frozen=True)
class Machine:
    cpu: str
    cores: int
    system: str
    versions: dict[str, str]

    @staticmethod
    def current() -> "Machine":
        cpuinfo = Path("/proc/cpuinfo")
        text = cpuinfo.read_text() if cpuinfo.exists() else ""
        model = re.search(r"model name\s*: (.*)", text)
        vectors = " with AVX-512" if "avx512f" in text else " with AVX2" if "avx2" in text else ""
        installed = {package.name.lower().replace("_", "-"): package.version for package in metadata.distributions()}
        return Machine(
            cpu=(model[1] if model else platform.machine()) + vectors,
            cores=len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
            system=f"{platform.system()} {platform.machine()}",
            versions={"Python": platform.python_version()} | {n: installed[n] for n in PACKAGES if n in installed},
        )


@dataclass(frozen=True)
class Table:
    name: str
    machine: Machine
    rows: list[Row] | list[Breakdown]

    @property
    def header(self) -> Sequence[str]:
        return self.rows[0].HEADER

    def save(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        stem = re.sub(r"\W+", "-", self.name.lower()).strip("-")
        (folder / f"{stem}.json").write_text(json.dumps({"version": FORMAT_VERSION, **asdict(self)}, indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Table":
        content = json.loads(path.read_text())
        if content["version"] != FORMAT_VERSION:
            raise ValueError(f"{path} has format {content['version']}, not {FORMAT_VERSION}: run its benchmark again")
        kind = Breakdown if content["name"] == PHASES else Row
        return Table(content["name"], Machine(**content["machine"]), [kind(**row) for row in content["rows"]])


def load_tables(folder: Path) -> list[Table]:
    return [Table.load(path) for path in sorted(folder.glob("*.json"))]


class Report:
    """The rows of one run."""

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.breakdowns: list[Breakdown] = []

    def record(
        self,
        table: str,
        work: str,
        ours: float,
        peer: float,
        peer_name: str,
        *,
        unit: str = "s",
        floor: float | None = None,
        goal: float | None = None,
    ) -> Row:
        """Add two figures of which the smaller is better. For a fixed limit, pass it as `peer` with a floor of 1."""
        ratio = peer / ours if ours > 0 else math.inf
        self.rows.append(Row(table, work, ours, peer, peer_name, unit, ratio, floor, goal))
        return self.rows[-1]

    def mean(
        self, table: str, work: str, rows: Sequence[Row], *, floor: float | None = None, goal: float | None = None
    ) -> Row:
        """Add the geometric mean of the ratios of `rows`."""
        peers = ", ".join(dict.fromkeys(row.peer_name for row in rows))
        ratio = statistics.geometric_mean(row.ratio for row in rows)
        self.rows.append(Row(table, work, None, None, peers, "", ratio, floor, goal))
        return self.rows[-1]

    def break_down(self, work: str, phases: dict[str, float]) -> None:
        self.breakdowns.append(Breakdown(work, phases))

    def tables(self) -> list[Table]:
        groups: dict[str, list] = {PHASES: self.breakdowns}
        for row in self.rows:
            groups.setdefault(row.table, []).append(row)
        return [Table(name, Machine.current(), rows) for name, rows in groups.items() if rows]
