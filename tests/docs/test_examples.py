"""Every page's examples, in their order, in a copy of a small study that has been run."""

import re
import shlex
import shutil
import tomllib
from functools import cache
from pathlib import Path

import pytest
from typer.main import get_command

import gee_forest as gf
from gee_forest.cli import app, main
from gee_forest.study.settings import Settings
from tests.docs.folder import ON_DISK, ON_EARTH_ENGINE, save_study, variables, write_inputs
from tests.docs.pages import PAGES, every_page, examples

# These would reach Google or a cluster, whatever the study says.
LEAVES_THIS_MACHINE = re.compile(
    r"ee\.(Initialize|Authenticate)|Map\((?!ee_initialize=False)|\bupload\(|\bdoctor\b"
    r"|--scheduler|gf\.cluster|predict.*gs://"
)
# These are slow, need what only a user has, or are tested whole elsewhere.
ONLY_PARSED = re.compile(r"gee-forest demo|exports/features-|drive://")
USES_IMAGERY = re.compile(r"(gee-forest |\.)(export|tasks|update|schedule)\b|_image\(")
SMALLEST = {"plots": {"path": "plots.csv", "target": "volume"}, "rasters": {"path": "bands.tif"}}


def commands(script):
    lines = script.replace("\\\n", " ").replace("&&", "\n").splitlines()
    words = (shlex.split(line, comments=True) for line in lines)
    return [line[1:] for line in words if line and Path(line[0]).name == "gee-forest"]


def steps(page):
    """The page's studies, commands and programs that can be run here."""
    found = []
    for language, text in examples(page):
        if language == "sh":
            found += [("sh", shlex.join(["gee-forest", *words])) for words in commands(text)]
        elif language == "python" or text.startswith("# study.toml"):
            found.append((language, text))
    return [
        (language, text.replace("my-bucket", "test-bucket").replace("~/", ""))
        for language, text in found
        if not LEAVES_THIS_MACHINE.search(text) and not ONLY_PARSED.search(text)
    ]


@every_page
def test_examples_parse(page):
    for language, text in examples(page):
        if language == "toml":
            shown = tomllib.loads(text)
            plots = SMALLEST["plots"] | shown.get("plots", {})
            Settings.model_validate(SMALLEST | shown | {"plots": plots})
        elif language == "python":
            compile(text, page.name, "exec")
        elif language == "sh":
            for name, *arguments in commands(text):
                get_command(app).commands[name].make_context(name, arguments)


@pytest.fixture(scope="module")
def finished(tmp_path_factory, earth_engine_server):
    @cache
    def folder_of(study):
        folder = tmp_path_factory.mktemp("docs")
        write_inputs(folder, earth_engine_server.world)
        save_study(study, folder, earth_engine_server)
        gf.Study.load(folder).run()
        return folder

    return folder_of


def run_command(line):
    arguments = shlex.split(line)[1:]
    if arguments[0] in ("init", "volume"):  # The reader does not have their output yet.
        output = arguments[arguments.index("-o") + 1] if "-o" in arguments else "study.toml"
        Path(output).unlink(missing_ok=True)
    with pytest.raises(SystemExit) as end:
        main([*arguments, "--debug"])
    assert end.value.code == 0, line


@pytest.mark.parametrize("page", list(filter(steps, PAGES)), ids=lambda page: page.stem)
def test_examples_run(page, finished, earth_engine, tmp_path, monkeypatch):
    uses_imagery = any(USES_IMAGERY.search(text) for _, text in steps(page))
    study = ON_EARTH_ENGINE if uses_imagery else ON_DISK
    monkeypatch.chdir(shutil.copytree(finished(study), tmp_path / "study"))
    monkeypatch.setattr("gee_forest.earthengine.tasks.FIRST_PAUSE_S", 0.001)
    names = {"gf": gf, **variables()}
    for language, text in steps(page):
        study = text if language == "toml" else study
        # Also after `init`, whose file is not filled in and does not name the stand-in.
        save_study(study, Path.cwd(), earth_engine)
        if language == "toml":
            assert gf.Study.load(".").run().validation["n"] > 0
        elif language == "sh":
            run_command(text)
        else:
            exec(compile(text, page.name, "exec"), names)
