"""Results as HTML for Jupyter. All text is escaped."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from gee_forest.plots.output import records
from gee_forest.report.numbers import estimate, figure, labelled, limits, percent

MOST_ROWS = 20
# Jupyter would read text between dollar signs as a formula.
NO_FORMULAS = "tex2jax_ignore mathjax_ignore"


@dataclass(frozen=True)
class Page:
    """A page of ours, which shows itself in Jupyter."""

    path: Path

    def _repr_html_(self) -> str:
        # Without a base, a link within the page would load the notebook into the frame.
        page = self.path.read_text(encoding="utf-8")
        page = page.replace("<head>", '<head><base href="about:srcdoc">', 1)
        style = "width:100%;height:700px;border:1px solid #ccc;background:white"
        return f'<iframe sandbox style="{style}" srcdoc="{escape(page)}"></iframe>'


def summary_html(lines: Iterable[str], notes: Iterable[str] = (), table: str = "") -> str:
    """The lines as the commands print them, then the notes and a table."""
    text = escape("\n".join(lines))
    items = "".join(f"<li>{escape(note)}</li>" for note in notes)
    cautions = f"<b>Notes</b><ul>{items}</ul>" if items else ""
    return (
        f'<div class="{NO_FORMULAS}"><pre style="white-space:pre-wrap;margin:0 0 1em">{text}</pre>'
        f"{cautions}{table}</div>"
    )


def estimates_html(table: pd.DataFrame) -> str:
    """The first rows, in no more digits than their intervals bear out."""
    first = table.head(MOST_ROWS)
    shown = pd.DataFrame(map(_estimate_cells, records(first)))
    shown = shown.loc[:, ~shown.isin(["", "–"]).all()]
    rest = len(table) - len(first)
    more = f"<p>{rest:,} more rows are in <code>.estimates</code>.</p>" if rest else ""
    return shown.to_html(index=False, border=0) + more


def _estimate_cells(row: Mapping[Any, Any]) -> dict[str, str]:
    cells = {"Unit": row["unit"], "Class": row.get("class", "")}
    cells |= {"Area (ha)": figure(row["area_ha"]), "Plots": str(row["plots"])}
    units = {"total": row["total_unit"], "mean": row["target_unit"]}
    for name, unit in units.items():
        if name == "mean" and "class" in row:
            cells["Share"] = percent(row["mean"])
        else:
            cells[labelled(name.title(), unit)] = estimate(row, name)
            cells[f"95 % interval of the {name}"] = limits(row, name)
    return cells | {"Method": row["method"]}
