"""The report's plots, each as a data URL."""

import base64
import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fs_distributed._core.arrays import Floats

_BLUE, _ORANGE, _GREY = "#2563a8", "#d1620a", "#b9c0c9"
_MAX_NAMED = 20
# Without this, an LF with $ in its name would be typeset as mathematics.
_style = matplotlib.rc_context(
    {
        "text.parse_math": False,
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "svg.hashsalt": "fs",
        "svg.fonttype": "none",
    }
)


def _data_url(figure: Figure) -> str:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text, in its own fonts.
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def _short(name: str) -> str:
    name = "".join(filter(str.isprintable, name))
    return name if len(name) <= 22 else name[:21] + "…"


@_style
def accuracy_against_coverage(lfs: Sequence[Mapping[str, Any]]) -> str:
    figure = Figure(figsize=(5.6, 4.6), layout="constrained")
    axes = figure.subplots()
    voting = [lf for lf in lfs if not np.isnan(lf["accuracy"])]
    for flagged, colour in ((False, _BLUE), (True, _ORANGE)):
        if group := [lf for lf in voting if bool(lf["flags"]) == flagged]:
            x, y, low, high = (
                [lf[name] for lf in group] for name in ("coverage", "accuracy", "accuracy_low", "accuracy_high")
            )
            axes.vlines(x, low, high, color=colour, alpha=0.3)
            axes.scatter(x, y, s=28 if len(lfs) <= 50 else 12, color=colour, label="flagged" if flagged else None)
    if any(lf["flags"] for lf in voting):
        axes.legend(frameon=False)
    for lf in voting if len(voting) <= _MAX_NAMED else ():
        axes.annotate(
            _short(lf["lf"]), (lf["coverage"], lf["accuracy"]), (5, 4), textcoords="offset points", fontsize=8
        )
    if n_untold := sum(lf["coverage"] > 0 for lf in lfs) - len(voting):
        axes.set_title(f"Not shown: {n_untold:,} LFs whose accuracy cannot be told", loc="left", fontsize=8)
    axes.set(xlabel="coverage", ylabel="estimated accuracy")
    axes.margins(0.12)
    axes.set_xlim(left=0)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return _data_url(figure)


@_style
def heat_map(names: Sequence[str], agreement: Floats) -> str:
    figure = Figure(figsize=(5.6, 4.6), layout="constrained")
    axes = figure.subplots()
    colours = matplotlib.colormaps["RdBu"].with_extremes(bad="#d9dce1")
    image = axes.imshow(agreement, cmap=colours, vmin=0, vmax=1, interpolation="none")
    shown = range(0, len(names), -(-len(names) // _MAX_NAMED))
    axes.set_xticks(shown, [_short(names[i]) for i in shown], rotation=60, ha="right", rotation_mode="anchor")
    axes.set_yticks(shown, [_short(names[i]) for i in shown])
    figure.colorbar(image, format=PercentFormatter(1), shrink=0.8)
    return _data_url(figure)


@_style
def over_time(
    intervals: Sequence[str], panels: Mapping[str, Sequence[Mapping[str, float]]], marked: Sequence[str]
) -> str:
    """A line per LF in each panel. The first few of `marked` are coloured and named."""
    figure = Figure(figsize=(11.4, 3.4), layout="constrained")
    named, shown = marked[:8], range(0, len(intervals), -(-len(intervals) // 8))
    for axes, (title, series) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        lfs = [lf for lf in dict.fromkeys(lf for values in series for lf in values) if lf not in named][:200]
        axes.plot(
            np.array([[values.get(lf, np.nan) for lf in lfs] for values in series]), ".-", color=_GREY, lw=0.8, ms=2
        )
        lines = [axes.plot([values.get(lf, np.nan) for values in series], ".-")[0] for lf in named]
        axes.set_xticks(shown, [_short(intervals[i]) for i in shown], rotation=30, ha="right")
        axes.set_title(title, loc="left")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    if named:
        figure.legend(lines, map(_short, named), loc="outside right upper", frameon=False)
    return _data_url(figure)
