"""The package is on no registry, so nothing may tell users to install it by its name."""

import re
import shlex
import sys
import tomllib
from pathlib import Path

from gee_forest.errors import EXTRAS, missing_extra

ROOT = Path(__file__).parents[2]


def test_a_missing_extra_installs_its_libraries_into_this_python():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    assert set(EXTRAS) == set(re.findall(r"\w+", extras["all"][0].partition("[")[2]))
    for extra in EXTRAS:
        command = str(missing_extra("It", extra)).partition(": ")[2]
        assert shlex.split(command) == [sys.executable, "-m", "pip", "install", *extras[extra]]


def test_no_text_installs_the_package_by_name():
    patterns = "*.md", "docs/**/*.md", "notebooks/*.ipynb", "gee_forest/**/*.py", "gee_f*/**/*.toml"
    for path in (path for pattern in patterns for path in ROOT.glob(pattern)):
        assert not re.search(r"pip install \W*gee.forest", path.read_text("utf-8")), path
