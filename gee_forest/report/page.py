"""The report as one self-contained HTML page."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from gee_forest import __version__
from gee_forest.files import atomic
from gee_forest.report.numbers import cell, decimals, figure, percent


def write_page(path: Path, **content: Any) -> None:
    environment = Environment(
        loader=PackageLoader("gee_forest.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {show.__name__: show for show in (cell, decimals, figure, percent)}
    page = environment.get_template("page.html").render(content, version=__version__)
    with atomic(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
