"""The comparison of two commits, as Markdown and as a page with plots."""

import math
from collections.abc import Sequence
from html import escape
from itertools import groupby

from harness.charts import GREEN, GREY, ORANGE, RED, RatioChart
from harness.formatting import format_figure, markdown_table
from harness.verdicts import RISK, TOLERANCE, Figure, Verdict, median_bounds

_HEADER = ("Workload", "Phase", "Base", "New", "Change", f"{1 - 2 * RISK:.0%} bounds", "Rounds", "Verdict")
_COLOURS = {Verdict.SAME: GREY, Verdict.SLOWER: RED, Verdict.FASTER: GREEN, Verdict.UNCLEAR: ORANGE}
_HEADINGS = {Verdict.SLOWER: "Slower", Verdict.FASTER: "Faster", Verdict.UNCLEAR: "Too noisy to judge"}
_TICKS = {0.7: "-30%", 0.8: "-20%", 0.9: "-10%", 1: "0", 1.1: "+10%", 1.25: "+25%", 1.5: "+50%"}
_STYLE = """body { font: 15px/1.5 sans-serif; max-width: 80em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse } td, th { padding: 2px 12px; border-bottom: 1px solid #e2e8f0; text-align: left }
svg { vertical-align: top }"""


def _change(ratio: float) -> str:
    return f"{ratio - 1:+.1%}"


def summary(figures: Sequence[Figure]) -> list[str]:
    """Return sentences that name each phase that changed, and the workloads that show it."""
    is_slower = any(figure.verdict is Verdict.SLOWER for figure in figures)
    sentences = [] if is_slower else [f"No phase is surely more than {TOLERANCE:.0%} slower."]
    for verdict, heading in _HEADINGS.items():
        places: dict[str, list[str]] = {}
        for figure in figures:
            if figure.verdict is verdict:
                places.setdefault(figure.phase, []).append(f"{figure.workload} {_change(figure.ratio)}")
        sentences += [f"{heading}: {phase} ({', '.join(where)})." for phase, where in places.items()]
    return sentences


def _cells(figure: Figure) -> list[str]:
    low, high = median_bounds(figure.ratios)
    bounds = f"{_change(low)} to {_change(high)}" if math.isfinite(high) else ""
    times = [format_figure(seconds, "s") for seconds in (figure.base_seconds, figure.new_seconds)]
    outcome = [_change(figure.ratio), bounds, str(len(figure.rounds)), figure.verdict]
    return [figure.workload, figure.phase, *times, *outcome]


def as_markdown(title: str, figures: Sequence[Figure]) -> str:
    return "\n\n".join([f"# {title}", *summary(figures), markdown_table(_HEADER, map(_cells, figures))]) + "\n"


def _plot(phase: str, figures: Sequence[Figure]) -> str:
    chart = RatioChart(phase, _TICKS, label_width=120, note_width=70)
    for figure in figures:
        chart.dots(figure.workload, figure.ratios, figure.ratio, _COLOURS[figure.verdict], _change(figure.ratio))
    return chart.svg()


def as_html(title: str, figures: Sequence[Figure]) -> str:
    def row(cells: Sequence[str], tag: str, colour: str) -> str:
        return f'<tr style="color: {colour}">' + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    phases = list(dict.fromkeys(figure.phase for figure in figures))
    by_phase = groupby(sorted(figures, key=lambda figure: phases.index(figure.phase)), lambda figure: figure.phase)
    lines = [
        f'<!DOCTYPE html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title><style>{_STYLE}</style>',
        f"<h1>{escape(title)}</h1>",
        *(f"<p><strong>{escape(sentence)}</strong></p>" for sentence in summary(figures)),
        "<p>Each dot is the change of time in one round, and the stroke is their median. Right is slower.</p>",
        *(_plot(phase, list(members)) for phase, members in by_phase),
        "<table>",
        row(_HEADER, "th", "black"),
        *(row(_cells(figure), "td", _COLOURS[figure.verdict]) for figure in figures),
        "</table></html>\n",
    ]
    return "\n".join(lines)
