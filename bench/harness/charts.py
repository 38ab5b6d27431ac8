"""SVG charts of ratios: a row for each thing, on a logarithmic axis with a line at 1."""

import math
from collections.abc import Mapping, Sequence
from html import escape

BLUE, GREEN, RED, ORANGE, GREY = "#2b6cb0", "#2f855a", "#c53030", "#c05621", "#718096"
_PLOT_WIDTH, _ROW_HEIGHT, _TOP, _BOTTOM = 380, 24, 40, 30


class RatioChart:
    """`ticks` maps ratios to their labels. The axis runs from the least to the greatest, and clips what lies beyond."""

    def __init__(self, title: str, ticks: Mapping[float, str], label_width: int, note_width: int) -> None:
        self.title, self.ticks, self.left, self.right = title, ticks, label_width, note_width
        self.shapes: list[str] = []
        self.count = 0

    def bar(self, label: str, ratio: float, colour: str, note: str) -> None:
        y = self._add_row(label)
        start, end = sorted((self._x(1), self._x(ratio)))
        self.shapes.append(f'<path d="M{start} {y}H{max(end, start + 1)}" stroke="{colour}" stroke-width="14"/>')
        self.shapes.append(_text(end + 6, y, note, "start"))

    def dots(self, label: str, ratios: Sequence[float], middle: float, colour: str, note: str) -> None:
        y = self._add_row(label)
        self.shapes += [f'<circle cx="{self._x(r)}" cy="{y}" r="3.5" fill="{colour}" opacity="0.45"/>' for r in ratios]
        self.shapes.append(f'<path d="M{self._x(middle)} {y - 9}v18" stroke="{colour}" stroke-width="2.5"/>')
        self.shapes.append(_text(self.left + _PLOT_WIDTH + 10, y, note, "start"))

    def svg(self) -> str:
        bottom = _TOP + self.count * _ROW_HEIGHT
        width, height = self.left + _PLOT_WIDTH + self.right, bottom + _BOTTOM
        lines = [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
            ' role="img" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#1a202c">',
            f"<title>{escape(self.title)}</title>",
            f'<rect width="{width}" height="{height}" rx="6" fill="white"/>',
            f'<text x="12" y="24" font-weight="bold">{escape(self.title)}</text>',
        ]
        for ratio, label in self.ticks.items():
            colour = GREY if ratio == 1 else "#e2e8f0"
            lines.append(f'<path d="M{self._x(ratio)} {_TOP}V{bottom}" stroke="{colour}"/>')
            lines.append(_text(self._x(ratio), bottom + 12, label, "middle"))
        return "\n".join([*lines, *self.shapes, "</svg>\n"])

    def _add_row(self, label: str) -> int:
        y = _TOP + self.count * _ROW_HEIGHT + _ROW_HEIGHT // 2
        self.count += 1
        self.shapes.append(_text(self.left - 10, y, label, "end"))
        return y

    def _x(self, ratio: float) -> float:
        low, high = min(self.ticks), max(self.ticks)
        return round(self.left + _PLOT_WIDTH * math.log(min(max(ratio, low), high) / low, high / low), 1)


def _text(x: float, y: int, text: str, anchor: str) -> str:
    return f'<text x="{x:g}" y="{y + 4}" text-anchor="{anchor}">{escape(text)}</text>'
