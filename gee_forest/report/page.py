"""The report as one self-contained HTML page."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from gee_forest.files import atomic
from gee_forest.report import numbers

FILTERS = ("cell", "decimals", "estimate", "figure", "limits", "percent", "raised", "unmapped")


def write_page(path: Path, **content: Any) -> None:
    environment = Environment(
        loader=PackageLoader("gee_forest.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters |= {name: getattr(numbers, name) for name in FILTERS}
    environment.globals |= {"shade": _shade, "labelled": numbers.labelled}
    page = environment.get_template("page.html").render(content)
    with atomic(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def _shade(value: float) -> str:
    """A cell's colour for a value from -1 (orange) to 1 (green), pale enough for black text."""
    return f"rgb({'31 140 80' if value > 0 else '213 94 0'} / {0.6 * abs(value):.2f})"
