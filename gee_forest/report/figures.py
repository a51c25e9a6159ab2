"""The report's figures, as SVG data addresses. Text stays text, so any script shows."""

import base64
import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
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
def sweep_figure(sweep: Sequence[Mapping[str, float]], kept: int) -> str:
    figure = Figure((4.8, 2.8))
    axes = figure.subplots()
    axes.plot([one["k"] for one in sweep], [one["r2"] for one in sweep], "o-", color=GREEN, ms=3)
    axes.axvline(kept, color=GREY, lw=1, ls="--", label=f"{kept} kept")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Number of features", ylabel="R² during selection")
    axes.legend(frameon=False, loc="lower right")
    return as_address(figure)


@mpl.rc_context(STYLE)
def interval_figure(panels: Mapping[str, Sequence[Sequence[Any]]]) -> str:
    """A panel for each title. All have the same rows of label, estimate, lower and upper limit."""
    columns, labels = min(len(panels), 3), [row[0] for row in next(iter(panels.values()))]
    lines = -(-len(panels) // columns)
    figure = Figure((1.6 + 2.5 * columns, lines * (0.8 + 0.25 * len(labels))))
    for at, (title, rows) in enumerate(panels.items()):
        axes = figure.add_subplot(lines, columns, at + 1)
        _, estimate, lower, upper = zip(*rows, strict=True)
        axes.axvline(0, color=GREY, lw=1, ls="--")
        axes.hlines(range(len(rows)), lower, upper, color=GREEN)
        axes.plot(estimate, range(len(rows)), "o", color=GREEN, ms=5)
        axes.set_yticks(range(len(rows)), [""] * len(rows) if at % columns else labels)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.set(xlabel=title, ylim=(len(rows) - 0.5, -0.5))
    return as_address(figure)


def as_address(figure: Figure) -> str:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # The browser draws the text with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure.savefig(buffer, format="svg", dpi=150, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
