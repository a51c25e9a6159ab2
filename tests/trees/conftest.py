from pathlib import Path

import pytest

import gee_forest as gf

HEADER = "plot,species,dbh,h\n"
KEYS = {"plot": "plot", "species": "species", "diameter": "dbh", "height": "h", "area_m2": 400}


@pytest.fixture
def add_up(tmp_path, monkeypatch):
    """Run `volume` on a tree list given as text, with `files` beside it."""
    monkeypatch.chdir(tmp_path)

    def call(rows, header=HEADER, files=(), **keys):
        for name, text in {"trees.csv": header + rows, **dict(files)}.items():
            Path(name).write_text(text, encoding="utf-8")
        return gf.volume("trees.csv", **KEYS | keys)

    return call
