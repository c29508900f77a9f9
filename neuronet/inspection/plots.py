"""The report's pictures, each as a data URL."""

import base64
import io
from typing import Any

import matplotlib
import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

BLUE, ORANGE, GREY = "#2563a8", "#d9730d", "#8a929c"
STYLE: Any = {
    "font.size": 8,
    "text.parse_math": False,  # a log's series may be named anything
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "legend.frameon": False,
}
MOST_POINTS = 2000


@matplotlib.rc_context(STYLE)
def histogram(values: np.ndarray, colour: str) -> str:
    figure = Figure((2.4, 0.85))
    axes = figure.add_axes((0.06, 0.24, 0.88, 0.72))
    finite = values[np.isfinite(values)].astype(float).clip(-1e300, 1e300)
    low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    margin = 0.0
    if high - low <= 1e-9 * abs(high) + 1e-300:  # Values that are all alike still need a range to be drawn in.
        margin = abs(high) / 2 if high else 1
    axes.stairs(*np.histogram(finite, 48, (low - margin, high + margin)), fill=True, color=colour)
    ticks = sorted({low, high})
    axes.set(yticks=[], xticks=ticks, xticklabels=[f"{tick:.3g}" for tick in ticks])
    for label, side in zip(axes.get_xticklabels(), ("left", "right"), strict=False):
        label.set_horizontalalignment(side)  # type: ignore[arg-type]
    axes.spines["left"].set_visible(False)
    return _url(figure)


@matplotlib.rc_context(STYLE)
def curves(series: dict[str, np.ndarray]) -> str:
    """A panel for each series, from its rows of iteration and value."""
    figure = Figure((10, 2.2), layout="constrained")
    for axes, (name, points) in zip(figure.subplots(1, len(series), squeeze=False)[0], series.items(), strict=True):
        steps, values = points[np.linspace(0, len(points) - 1, min(len(points), MOST_POINTS)).astype(int)].T
        axes.plot(steps, values, color=BLUE, marker="o" if len(steps) < 50 else "", markersize=3)
        axes.set(title=name[:60], xlabel="iteration")
    return _url(figure)


@matplotlib.rc_context(STYLE)
def forecasts(pairs: dict[str, tuple[np.ndarray, np.ndarray]], times: np.ndarray | None) -> str:
    """For each output, the forecast and what happened: along the rows, and one against the other."""
    figure = Figure((10, 1.5 * len(pairs)), layout="constrained")
    grid = figure.subplots(len(pairs), 2, squeeze=False, width_ratios=(5, 1))
    for (along, against), (name, (forecast, happened)) in zip(grid, pairs.items(), strict=True):
        at = np.arange(len(forecast)) if times is None else times.astype("datetime64[s]")
        along.plot(at, happened, color=GREY, linewidth=0.7, label="happened")
        along.plot(at, forecast, color=ORANGE, label="forecast")
        along.set_title(name)
        if times is not None:
            along.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))
        against.scatter(forecast, happened, s=5, color=BLUE, alpha=0.5)
        against.set(xlabel="forecast", ylabel="happened")
        against.locator_params(nbins=2)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return _url(figure)


def _url(figure: Figure) -> str:
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=170, transparent=True)
    return f"data:image/png;base64,{base64.b64encode(stream.getvalue()).decode()}"
