"""Compare the compile times of two commits, phase by phase. Exits with status 1 if a phase has become slower."""

import argparse
import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import checkouts
from harness.comparison_report import as_html, as_markdown
from harness.verdicts import Figure, Turn, Verdict

# Each round gives a workload turns until it has had this much time, within these counts.
SECONDS_PER_WORKLOAD = 0.05
MIN_TURNS, MAX_TURNS = 3, 15


class Worker:
    """A process that runs the workloads of this checkout on the tvmlite of another."""

    def __init__(self, process: subprocess.Popen[str], tree: Path) -> None:
        self.process, self.tree = process, tree
        self.workloads: list[str] = self._answer()

    def time(self, workload: str) -> dict[str, float]:
        print(workload, file=self.process.stdin, flush=True)
        return self._answer()

    def _answer(self):
        line = self.process.stdout.readline()
        if not line:
            sys.exit(f"Commit {self.tree.name[:10]} cannot run a workload. Choose others with --only.")
        return json.loads(line)


@contextmanager
def start_worker(tree: Path) -> Iterator[Worker]:
    paths = os.pathsep.join(map(str, (tree, Path(__file__).parents[1])))
    environment = {**os.environ, "PYTHONPATH": paths, "TVMLITE_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    environment.pop("TVMLITE_CACHE_DIR", None)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-P", "-m", "harness.worker"], env=environment, **pipes) as process:
        yield Worker(process, tree)


def take_turns(base: Worker, new: Worker, workload: str, base_starts: bool) -> dict[str, list[Turn]]:
    """Return the turns of each phase that both commits have, and of the whole if there are several."""
    turns, spent = defaultdict(list), 0.0
    for turn in range(MAX_TURNS + 1):
        order = (base, new) if turn % 2 == base_starts else (new, base)
        seconds = {worker: worker.time(workload) for worker in order}
        # The first turn pays for imports and cold caches.
        if turn == 0:
            continue
        for phase in seconds[new]:
            if phase in seconds[base]:
                turns[phase].append((seconds[base][phase], seconds[new][phase]))
        if len(seconds[new]) > 1:
            turns["total"].append((sum(seconds[base].values()), sum(seconds[new].values())))
        spent += sum(seconds[new].values())
        if turn >= MIN_TURNS and spent >= SECONDS_PER_WORKLOAD:
            break
    return turns


def measure(base_tree: Path, new_tree: Path, only: str) -> list[Figure]:
    """Run rounds until no figure needs another."""
    if hasattr(os, "sched_setaffinity"):
        # Both commits get the same core: cores differ in speed, and in their neighbours.
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with start_worker(new_tree) as worker:
        pending = [name for name in worker.workloads if re.search(only, name)]
    if not pending:
        sys.exit(f"{only!r} matches none of the workloads: {', '.join(worker.workloads)}")
    figures: dict[tuple[str, str], Figure] = {}
    number = 0
    while pending:
        number += 1
        print(f"Round {number}: {', '.join(pending)}", file=sys.stderr)
        with start_worker(base_tree) as base, start_worker(new_tree) as new:
            for workload in pending:
                for phase, turns in take_turns(base, new, workload, base_starts=number % 2 == 1).items():
                    figures.setdefault((workload, phase), Figure(workload, phase)).rounds.append(turns)
        pending = list(dict.fromkeys(figure.workload for figure in figures.values() if figure.needs_more_rounds))
    return list(figures.values())


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m harness.compare", description=__doc__)
    parser.add_argument("base", help="the commit to compare with")
    parser.add_argument("new", nargs="?", default="HEAD", help="the commit to judge (default: HEAD)")
    parser.add_argument("--only", default="", metavar="REGEX", help="run only the workloads that match")
    parser.add_argument("--folder", type=Path, default=Path("build/compare"), help="for the builds and the reports")
    options = parser.parse_args()
    commits, folder = [checkouts.resolve(options.base), checkouts.resolve(options.new)], options.folder.resolve()
    if options.new == "HEAD" and checkouts.git("status", "--porcelain", "--", "tvmlite"):
        print("Only commits are measured: your uncommitted changes are left out.", file=sys.stderr)

    figures = measure(*(checkouts.build(commit, folder) for commit in commits), options.only)
    title = f"Compile time of {commits[1][:10]} against {commits[0][:10]}"
    (folder / "report.md").write_text(as_markdown(title, figures), "utf-8")
    (folder / "report.html").write_text(as_html(title, figures), "utf-8")
    print(as_markdown(title, figures))
    print(f"Wrote report.md and report.html in {options.folder}", file=sys.stderr)
    return int(any(figure.verdict is Verdict.SLOWER for figure in figures))


if __name__ == "__main__":
    sys.exit(main())
