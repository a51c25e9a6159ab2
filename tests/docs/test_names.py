"""The links, files, commands and Python names that the pages mention exist."""

import json
import re
from dataclasses import fields
from operator import attrgetter

import pytest
from typer.main import get_command

import gee_forest as gf
from gee_forest.cli import app
from gee_forest.study.run import Run
from tests.docs.pages import PAGES, ROOT, code_spans, every_page, prose

COMMANDS = get_command(app).commands
PYTHON = ROOT / "docs" / "python.md"


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(text, folder):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text):
        yield (folder / target).resolve() if target else None, anchor


def broken_links(text, page):
    return [
        f"{target.name}#{anchor}"
        for target, anchor in ((one or page, anchor) for one, anchor in links(text, page.parent))
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]


def members(kind):
    return {name for name in (*dir(kind), *(f.name for f in fields(kind))) if name[0] != "_"}


@every_page
def test_links_resolve(page):
    assert not broken_links(prose(page), page)


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda one: one.stem)
def test_the_links_of_a_notebook_resolve(path):
    cells = json.loads(path.read_bytes())["cells"]
    text = "".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
    assert not broken_links(text, path)


def test_the_readme_lists_every_page():
    listed = {target for target, _ in links(prose(ROOT / "README.md"), ROOT)}
    assert not {page for page in PAGES if page.parent != ROOT} - listed


def test_the_pages_that_messages_name_exist():
    for path in ROOT.glob("gee_forest/**/*.py"):
        for name in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text("utf-8")):
            assert (ROOT / name).exists(), path


@every_page
def test_source_files_exist(page):
    text = page.read_text("utf-8")
    named = re.findall(r"[\w/]*/\w+\.py\b", text)
    named += [f"scripts/{name}.py" for name in re.findall(r"-m scripts\.(\w+)", text)]
    assert not [
        one for one in named if not (ROOT / one).exists() | (ROOT / "gee_forest" / one).exists()
    ]


@every_page
def test_commands_and_options_in_the_text_exist(page):
    for span in code_spans(page):
        if found := re.match(r"gee-forest (\w+)(.*)", span):
            known = {option for one in COMMANDS[found[1]].params for option in one.opts}
            assert set(re.findall(r" (--?[a-z][\w-]*)", found[2])) <= known, span


def test_every_command_is_listed():
    spans = {span.removeprefix("gee-forest ") for span in code_spans(ROOT / "docs" / "running.md")}
    assert set(COMMANDS) <= {span.split()[0] for span in spans}


@every_page
def test_python_names_exist(page):
    for name in re.findall(r"\bgf\.(\w+(?:\.\w+)*)", page.read_text("utf-8")):
        assert attrgetter(name)(gf) is not None


def test_every_public_name_is_listed():
    text = prose(PYTHON)
    assert set(re.findall(r"`gf\.(\w+)", text)) == {*gf.__all__, "earthengine"}
    assert set(re.findall(r"`gf\.earthengine\.(\w+)", text)) == set(gf.earthengine.__all__)
    # The package's other modules build on `open` and `through`.
    of_a_study = set(re.findall(r"`study\.(?!toml)(\w+)", text))
    assert of_a_study == members(gf.Study) - {"load", "open", "through"}
    assert set(re.findall(r"`run\.(\w+)", text)) <= members(Run)
