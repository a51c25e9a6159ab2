"""The report's figures, as SVG data addresses. Text stays text, so any script shows."""

import base64
import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

GREEN, GREY, ORANGE = "#1f6b45", "#555555", "#d55e00"
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "gee_forest",
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
}


@mpl.rc_context(STYLE)
def agreement_figure(
    observed: np.ndarray, predicted: np.ndarray, is_outlier: np.ndarray, label: str
) -> str:
    figure = Figure((4.8, 4.6))
    axes = figure.subplots()
    many = np.size(observed) > 1000
    axes.scatter(observed, predicted, 6 if many else 16, GREEN, alpha=0.55, lw=0, rasterized=many)
    if is_outlier.any():
        outliers = observed[is_outlier], predicted[is_outlier]
        axes.scatter(*outliers, 50, "none", edgecolors=ORANGE, label="Outlier")
    limits = (*axes.get_xlim(), *axes.get_ylim())
    span = min(limits), max(limits)
    axes.plot(span, span, color=GREY, lw=1, ls="--", label="1:1")
    axes.set(xlim=span, ylim=span, aspect="equal")
    axes.set(xlabel=f"Observed {label}", ylabel=f"Predicted {label}")
    axes.legend(frameon=False, loc="upper left")
    return as_address(figure)


@mpl.rc_context(STYLE)
def sweep_figure(sweeps: Mapping[str, tuple[Mapping[int, float], int]], score: str) -> str:
    """For each title, the score of each number of features, and the number kept."""
    figure, panels = _panels(len(sweeps), 4.8 if len(sweeps) == 1 else 3, 2.8)
    for axes, (title, (scores, kept)) in zip(panels, sweeps.items(), strict=True):
        axes.plot(list(scores), list(scores.values()), "o-", color=GREEN, ms=3)
        axes.axvline(kept, color=GREY, lw=1, ls="--", label=f"{kept} kept")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.set(title=title, xlabel="Number of features", ylabel=f"{score} during selection")
        axes.legend(frameon=False, loc="lower right")
    return as_address(figure)


@mpl.rc_context(STYLE)
def contribution_figure(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """Each plot's share of the first components. Rows hold its name, then a share for each."""
    figure, panels = _panels(min(len(columns) - 1, 3), 3, 2.6)
    for at, axes in enumerate(panels, start=1):
        shares = [row[at] for row in rows]
        axes.vlines(range(1, len(rows) + 1), 0, shares, GREEN, lw=1, rasterized=len(rows) > 1000)
        top = int(np.argmax(shares))
        axes.annotate(rows[top][0], (top + 1, shares[top]), ha="center", va="bottom", size=8)
        axes.set(xlabel="Plots in order", ylabel=columns[at], ylim=(0, 1.15 * shares[top] or 1))
    return as_address(figure)


def _panels(count: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    """Up to three in a row."""
    columns, lines = min(count, 3), -(-count // 3)
    figure = Figure((width * columns, height * lines))
    return figure, [figure.add_subplot(lines, columns, at + 1) for at in range(count)]


@mpl.rc_context(STYLE)
def interval_figure(panels: Mapping[str, Sequence[Sequence[Any]]]) -> str:
    """A panel for each title. All have the same rows of label, estimate, lower and upper limit."""
    labels = [row[0] for row in next(iter(panels.values()))]
    figure, places = _panels(len(panels), 2.5 + 1.6 / min(len(panels), 3), 0.8 + 0.25 * len(labels))
    for at, (axes, (title, rows)) in enumerate(zip(places, panels.items(), strict=True)):
        _, estimate, lower, upper = zip(*rows, strict=True)
        axes.axvline(0, color=GREY, lw=1, ls="--")
        axes.hlines(range(len(rows)), lower, upper, color=GREEN)
        axes.plot(estimate, range(len(rows)), "o", color=GREEN, ms=5)
        axes.set_yticks(range(len(rows)), [""] * len(rows) if at % 3 else labels)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.set(xlabel=title, ylim=(len(rows) - 0.5, -0.5))
    return as_address(figure)


def as_address(figure: Figure) -> str:
    return address("image/svg+xml", as_svg(figure))


def as_svg(figure: Figure) -> bytes:
    figure.set_dpi(150)
    with warnings.catch_warnings():
        # The browser draws the text with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        # `savefig` would draw it twice.
        FigureCanvasSVG(figure).print_svg(content := io.BytesIO(), metadata={"Date": None})
    return content.getvalue()


def address(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
