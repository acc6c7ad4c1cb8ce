"""An SVG grid of plots of each feature's foreground and background densities."""

from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_COLUMN_COUNT = 6
# In pixels.
_CELL_SIZE = (200, 130)
_CURVE_SIZE = (180, 80)
_LEGEND_HEIGHT = 36
# From the Okabe-Ito palette, which color-blind readers can distinguish.
_COLORS = {"foreground": "#d55e00", "background": "#0072b2"}
# Each end of an axis is trimmed where neither density has more than this mass left.
_TAIL_MASS = 0.002


class Densities(NamedTuple):
    title: str
    values: NDArray[Any]
    foreground: NDArray[Any]
    background: NDArray[Any]


def render_density_plot(features: Sequence[Densities]) -> bytes:
    width = _COLUMN_COUNT * _CELL_SIZE[0]
    height = _LEGEND_HEIGHT + -(-len(features) // _COLUMN_COUNT) * _CELL_SIZE[1]
    legend = " and ".join(f'<tspan fill="{fill}">{name}</tspan>' for name, fill in _COLORS.items())
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        ' font-family="sans-serif" font-size="12">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        f'<text x="10" y="22" font-size="15">Relevance, and densities on {legend}</text>',
        *(_render_plot(feature, *divmod(i, _COLUMN_COUNT)) for i, feature in enumerate(features)),
        "</svg>\n",
    ]
    return "\n".join(lines).encode()


def _render_plot(feature: Densities, row: int, column: int) -> str:
    width, height = _CURVE_SIZE
    curves = np.array([feature.foreground, feature.background])
    cumulative = curves.cumsum(axis=1)
    first, last = (
        (cumulative.max(axis=0) < _TAIL_MASS).sum(),
        (cumulative.min(axis=0) < 1 - _TAIL_MASS).sum(),
    )
    visible = slice(max(first - 1, 0), last + 2)
    curves, values = curves[:, visible], feature.values[visible]
    parts = [f'<text y="-6">{escape(feature.title)}</text>']
    for curve, color in zip(height * (1 - curves / curves.max()), _COLORS.values(), strict=True):
        points = zip(np.linspace(0, width, len(curve)), curve, strict=True)
        outline = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        parts.append(
            f'<polygon points="0,{height} {outline} {width},{height}" stroke="{color}"'
            f' fill="{color}" fill-opacity="0.25"/>'
        )
    for x, anchor, value in ((0, "start", values[0]), (width, "end", values[-1])):
        position = f'x="{x}" y="{height + 14}" text-anchor="{anchor}"'
        parts.append(f'<text {position} fill="#666">{value:.3g}</text>')
    left, top = column * _CELL_SIZE[0] + 10, _LEGEND_HEIGHT + row * _CELL_SIZE[1] + 24
    return f'<g transform="translate({left} {top})">{"".join(parts)}</g>'
