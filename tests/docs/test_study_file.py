"""docs/study-file.md against the settings, in both directions."""

import re
import tomllib
from collections import defaultdict
from pathlib import Path
from typing import get_args

import pytest
from pydantic import BaseModel, TypeAdapter

from gee_forest.ensembles.recipes import CLASSIFIER_NAMES, MODEL_NAMES, SELECTION_NAMES
from gee_forest.features.sensors import SENSORS
from gee_forest.study.settings import Settings
from gee_forest.validation.options import DESIGNS, METHODS

PAGE = Path(__file__).parents[2] / "docs" / "study-file.md"
TOP = "Top level"


def section_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(section_in, get_args(annotation))), None)


def fields_by_heading():
    found = {TOP: {}}
    for name, field in Settings.model_fields.items():
        if section := section_in(field.annotation):
            found[f"[[{name}]]" if field.default == () else f"[{name}]"] = section.model_fields
        else:
            found[TOP][name] = field
    return found


def rows_by_heading():
    """Each key's default and meaning. A heading may name several sections."""
    found = defaultdict(dict)
    for part in re.split(r"^#+ ", PAGE.read_text("utf-8"), flags=re.M):
        heading = part.partition("\n")[0]
        for keys, default, meaning in re.findall(r"^\| (`.*?)\|(.*?)\|(.*)\|$", part, re.M):
            for section in re.findall(r"`(.*?)`", heading) or [heading]:
                for key in re.findall(r"`(.*?)`", keys):
                    assert key not in found[section], f"{section} {key} has two rows"
                    found[section][key] = default.strip(), meaning
    return found


FIELDS, ROWS = fields_by_heading(), rows_by_heading()


def test_the_sections_are_those_of_the_settings():
    assert set(ROWS) == set(FIELDS)


@pytest.mark.parametrize("section", FIELDS)
def test_keys_and_defaults_are_those_of_the_settings(section):
    assert set(ROWS[section]) == set(FIELDS[section])
    for key, field in FIELDS[section].items():
        stated = ROWS[section][key][0]
        assert (stated == "Required") == field.is_required(), key
        default = field.get_default(call_default_factory=True)
        if literal := re.fullmatch("`(.*)`", stated):
            value = tomllib.loads(f"value = {literal[1]}")["value"]
            assert TypeAdapter(field.rebuild_annotation()).validate_python(value) == default, key
        else:
            assert field.is_required() or default in (None, (), {}), f"{key} is {default!r}"


@pytest.mark.parametrize(
    ("section", "key", "choices"),
    [
        ("[model]", "name", [*MODEL_NAMES, *CLASSIFIER_NAMES]),
        ("[model]", "selection", SELECTION_NAMES),
        ("[validation]", "method", METHODS),
        ("[design]", "kind", DESIGNS),
        ("[[imagery]]", "sensor", SENSORS),
    ],
)
def test_every_choice_is_listed(section, key, choices):
    assert set(re.findall(r'`"?(.*?)"?`', " ".join(ROWS[section][key]))) == set(choices)
