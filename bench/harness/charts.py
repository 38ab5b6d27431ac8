"""SVG charts of ratios."""

import math
from collections.abc import Mapping, Sequence
from html import escape

BLUE, GREEN, RED, ORANGE, GREY = "#2b6cb0", "#2f855a", "#c53030", "#c05621", "#718096"
_PLOT_WIDTH, _ROW_HEIGHT, _TOP, _BOTTOM = 380, 24, 40, 30


class RatioChart:
    """A row for each thing, on a logarithmic axis with a line at 1.

    `ticks` maps ratios to their labels. The axis runs from the least to the greatest, and clips what lies beyond.
    """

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
        lines = []
        for ratio, label in self.ticks.items():
            colour = GREY if ratio == 1 else "#e2e8f0"
            lines.append(f'<path d="M{self._x(ratio)} {_TOP}V{bottom}" stroke="{colour}"/>')
            lines.append(_text(self._x(ratio), bottom + 12, label, "middle"))
        return _svg(self.title, width, height, [*lines, *self.shapes])

    def _add_row(self, label: str) -> int:
        y = _TOP + self.count * _ROW_HEIGHT + _ROW_HEIGHT // 2
        self.count += 1
        self.shapes.append(_text(self.left - 10, y, label, "end"))
        return y

    def _x(self, ratio: float) -> float:
        low, high = min(self.ticks), max(self.ticks)
        return round(self.left + _PLOT_WIDTH * math.log(min(max(ratio, low), high) / low, high / low), 1)


def step_chart(title: str, unit: str, lines: Mapping[str, Sequence[tuple[float, float]]]) -> str:
    """Draw lines of steps, each through points whose first number is in `unit` and whose second is from 0 to 1."""
    left, bottom, end = 50, _TOP + 210, math.ceil(max(x for points in lines.values() for x, _ in points) - 0.5)

    def place(x: float, y: float) -> tuple[int, int]:
        return round(left + _PLOT_WIDTH * min(x / end, 1)), round(bottom - 200 * y)

    shapes = [_text(left + _PLOT_WIDTH // 2, bottom + 30, unit, "middle")]
    shapes += [_text(place(x, 0)[0], bottom + 12, str(x), "middle") for x in range(0, end + 1, -(-end // 10))]
    for share in 0, 0.25, 0.5, 0.75, 1:
        y = place(0, share)[1]
        shapes += f'<path d="M{left} {y}h{_PLOT_WIDTH}" stroke="#e2e8f0"/>', _text(left - 6, y, f"{share:g}", "end")
    for number, ((name, points), colour) in enumerate(zip(lines.items(), (BLUE, GREEN, ORANGE, RED))):
        (x, y), *others = (place(*point) for point in points)
        steps = "".join(f"H{x}V{y}" for x, y in others)
        legend = f"M{left + _PLOT_WIDTH + 12} {_TOP + 10 + _ROW_HEIGHT * number}h16"
        shapes.append(f'<path d="M{x} {y}{steps}{legend}" stroke="{colour}" stroke-width="2" fill="none"/>')
        shapes.append(_text(left + _PLOT_WIDTH + 34, _TOP + 10 + _ROW_HEIGHT * number, name, "start"))
    return _svg(title, left + _PLOT_WIDTH + 170, bottom + 46, shapes)


def _svg(title: str, width: int, height: int, shapes: Sequence[str]) -> str:
    head = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
        ' role="img" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#1a202c">',
        f"<title>{escape(title)}</title>",
        f'<rect width="{width}" height="{height}" rx="6" fill="white"/>',
        f'<text x="12" y="24" font-weight="bold">{escape(title)}</text>',
    ]
    return "\n".join([*head, *shapes, "</svg>\n"])


def _text(x: float, y: int, text: str, anchor: str) -> str:
    return f'<text x="{x:g}" y="{y + 4}" text-anchor="{anchor}">{escape(text)}</text>'
