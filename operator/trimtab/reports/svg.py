"""What the charts are drawn with: scales, axes, legends and escaped SVG elements."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from markupsafe import Markup, escape

WIDTH = 960
CHARACTER_WIDTH = 7
MAX_LABEL = 36

Format = Callable[[float], str]


def plain(value: float) -> str:
    """A number in four digits or so: 1.078, 250, 12.5k, 3M."""
    for size, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e4, "k")):
        if abs(value) >= size:
            return f"{value / (1e3 if suffix == 'k' else size):.4g}{suffix}"
    return f"{value:.4g}"


@dataclass(frozen=True)
class Scale:
    """Maps values from `low` to `high` onto pixels from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float
    ticks: Sequence[float]
    log: bool = False

    @classmethod
    def linear(cls, low: float, high: float, start: float, end: float, *, widen: bool = True) -> Self:
        """With about five round ticks; `widen` makes the scale end on one."""
        high = high if high > low else low + 1
        rough = (high - low) / 6
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        ticks = [index * step for index in range(first, last + 1)]
        if widen:
            return cls(ticks[0], ticks[-1], start, end, ticks)
        return cls(low, high, start, end, [tick for tick in ticks if low <= tick <= high])

    @classmethod
    def logarithmic(cls, values: Sequence[float], start: float, end: float) -> Self:
        """Over positive, ascending values, with ticks at some of them."""
        return cls(values[0], max(values[-1], values[0] * 2), start, end, values[:: math.ceil(len(values) / 10)], True)

    def __call__(self, value: float) -> float:
        if self.log:
            share = math.log(value / self.low) / math.log(self.high / self.low)
        else:
            share = (value - self.low) / (self.high - self.low)
        return self.start + share * (self.end - self.start)


def text(x: float, y: float, words: object, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, tone: str, tip: str) -> str:
    size = f'x="{x:.1f}" y="{y:.1f}" width="{max(width, 0.4):.1f}" height="{height:.1f}"'
    return f'<rect class="{escape(tone)}" {size}><title>{escape(tip)}</title></rect>'


def value_axis(scale: Scale, left: float, right: float, show: Format, title: str) -> list[str]:
    """An upright axis, with a grid line across the plot at each tick."""
    grid = "".join(f"M{left} {scale(tick):.1f}H{right}" for tick in scale.ticks)
    labels = [text(left - 8, scale(tick) + 4, show(tick), "end") for tick in scale.ticks]
    return [f'<path class="grid" d="{grid}"/>', *labels, text(0, 12, title, "start")]


def bottom_axis(scale: Scale, top: float, bottom: float, show: Format, title: str) -> list[str]:
    """A level axis, with a grid line up the plot at each tick."""
    grid = "".join(f"M{scale(tick):.1f} {top}V{bottom}" for tick in scale.ticks)
    labels = [text(scale(tick), bottom + 17, show(tick)) for tick in scale.ticks]
    return [f'<path class="grid" d="{grid}"/>', *labels, text((scale.start + scale.end) / 2, bottom + 36, title)]


def column_labels(labels: Sequence[object], left: float, right: float, y: float, title: str) -> list[str]:
    """Labels under equal columns; as many as fit."""
    pitch = (right - left) / len(labels)
    every = 2 ** max(0, math.ceil(math.log2((label_width(labels) + 10) / pitch)))
    shown = [text(left + (at + 0.5) * pitch, y + 17, clip(labels[at])) for at in range(0, len(labels), every)]
    return [*shown, text((left + right) / 2, y + 36, title)]


def row_labels(labels: Sequence[object], left: float, top: float, pitch: float) -> list[str]:
    """Labels before equal rows; as many as fit."""
    every = 2 ** max(0, math.ceil(math.log2(15 / pitch)))
    return [
        text(left - 8, top + (at + 0.5) * pitch + 4, clip(labels[at]), "end") for at in range(0, len(labels), every)
    ]


def clip(label: object) -> str:
    words = str(label)
    return words if len(words) <= MAX_LABEL else f"{words[: MAX_LABEL - 1]}…"


def label_width(labels: Iterable[object]) -> int:
    return CHARACTER_WIDTH * max(len(clip(label)) for label in labels)


def legend(entries: Iterable[tuple[str, str]]) -> str:
    """From pairs of a name and a tone."""
    return "".join(f'<span><i class="{escape(tone)}"></i>{escape(name)}</span>' for name, tone in entries)


def figure(height: float, elements: Iterable[str], key: str) -> Markup:
    """Wrap elements made by this module, whose text is therefore escaped already."""
    drawing = f'<svg viewBox="0 0 {WIDTH} {height:.0f}" role="img">{"".join(elements)}</svg>'
    return Markup(f'<figure><div class="legend">{key}</div><div class="scroll">{drawing}</div></figure>')
