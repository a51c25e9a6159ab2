"""The saved model that `update` applies, and the check that the study still describes it."""

from collections.abc import Collection, Mapping
from copy import copy
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

from gee_forest import __version__
from gee_forest.errors import InputError, listing
from gee_forest.features.expression import walk
from gee_forest.features.feature import Feature
from gee_forest.features.sources import Composite, Scenes
from gee_forest.files import fingerprint
from gee_forest.frozen.model import FrozenModel, load_model
from gee_forest.local.engine import LocalEngine
from gee_forest.local.files import Files
from gee_forest.local.scenes.scene import Scene
from gee_forest.mapping.stack import Stack
from gee_forest.study.estimate.units import NamedUnits, read_units
from gee_forest.study.imagery import count_name, scenes_of
from gee_forest.study.inputs import Inputs
from gee_forest.study.layout import Layout
from gee_forest.study.results import Outcome, ResultsFolder
from gee_forest.study.runner import recorded
from gee_forest.study.settings import Settings
from gee_forest.study.settings.sources import ImagerySettings
from gee_forest.study.staleness import FOR_ESTIMATES, LATE, input_hashes, scene_name
from gee_forest.study.steps import IDENTITY, MODEL, STEPS
from gee_forest.study.update.periods import Period, periods_of
from gee_forest.study.years import written_year

# These may change without a new fit.
FREE_SECTIONS = {"title", "note", "earthengine", "output", "units", "estimate", "export", "update"}
REFIT = "`update` never fits. Undo the change, or run `gee-forest fit`, which starts a new series."


@dataclass(frozen=True)
class SavedModel:
    inputs: Inputs
    results: ResultsFolder
    # The sample and fit steps.
    done: dict[str, Outcome]
    model: FrozenModel
    # The fingerprints of the input files now.
    hashes: Mapping[str, str]
    # Names the model and its land. Periods are comparable only if they share it.
    key: str

    @cached_property
    def features(self) -> list[Feature]:
        defined = {one.name: one for one in self.inputs.features}
        return [defined[name] for name in self.model.features]

    @cached_property
    def units(self) -> NamedUnits:
        return read_units(self.inputs)

    @cached_property
    def seasons(self) -> list[Scenes]:
        """The model's imagery that moves with the period."""
        return list(dict.fromkeys(scenes for one in self.features for scenes in seasons_in(one)))

    @property
    def estimate_key(self) -> str:
        """Names what estimates depend on, besides a map."""
        files = {name: sha for name, sha in self.hashes.items() if name.startswith(FOR_ESTIMATES)}
        sections = self.inputs.settings.model_dump_json(include=STEPS["estimate"].sections)
        return fingerprint(__version__, files, sections)

    def studys_map(self, years_later: int | None) -> Outcome | None:
        """The map that `run` made with this model, if it is whole and of that year."""
        written = written_year(self.inputs.settings) or 0
        shown = self.results.about["settings"]["output"]["year"] or written
        return self.results.current("map") if shown - written == years_later else None

    def own_stack(self) -> Stack:
        """The features of the model's own period, without the local scenes that came later."""
        inputs, then = copy(self.inputs), self.results.about["inputs"]
        at_fit = {
            folder: [one for one in found if scene_name(folder, one) in then]
            for folder, found in inputs.files.listed.items()
        }
        inputs.local = LocalEngine(inputs.grid, Files(inputs.folder, at_fit))
        return inputs.stack(self.features)

    def periods(self, today: date) -> list[Period]:
        """Every period that is due, and then the next one."""
        if not self.seasons:
            raise InputError(
                "The model uses no imagery that moves in time, so every period would get the same "
                "map. It needs a feature of [[imagery]] of a year or less that is not `fixed`."
            )
        settings = self.inputs.settings
        return periods_of(settings.update, self.seasons, written_year(settings) or 0, today)


def seasons_in(feature: Feature) -> list[Scenes]:
    composites = (node for node in walk([feature.expression]) if isinstance(node, Composite))
    return [node.scenes for node in composites if node.scenes.is_season]


def saved_model(results: ResultsFolder, inputs: Inputs) -> SavedModel:
    """The model as `fit` left it. Scenes that have arrived since do not outdate it."""
    done = {step: _finished(results, step) for step in ("sample", "fit")}
    if not inputs.settings.makes_map:
        raise InputError("`update` makes maps, so the study needs [[imagery]] and a [region].")
    ledger = results.about
    _require_same(_changed_sections(inputs.settings, ledger["settings"]))
    inputs.layout = _LayoutAtFit(inputs, ledger["inputs"])
    hashes = input_hashes(inputs, results.hashes)
    files = model_files(inputs.settings, hashes)
    _require_same([name for name in files if files[name] != ledger["inputs"].get(name)])
    _require_same(_changed_fixed_scenes(inputs, hashes, ledger["inputs"], done["sample"].facts))

    model = load_model(results.path / MODEL)
    # A newer version of the package may define a feature in another way.
    keys = {one.name: one.expression.key for one in inputs.features}
    redefined = [
        one["name"]
        for one in model.recipe["features"]
        if keys.get(one["name"]) != one["expression"]
    ]
    _require_same([f"the definition of {name}" for name in redefined])
    inputs.calibration.constants |= done["sample"].facts["constants"]
    region = inputs.settings.region.model_dump(mode="json")
    key = fingerprint(done["fit"].facts[IDENTITY], files, region, inputs.grid.to_json())
    return SavedModel(inputs, results, done, model, hashes, key)


def _finished(results: ResultsFolder, step: str) -> Outcome:
    if step not in results.records:
        raise InputError(
            f"There is no saved model in {results.path}. Run `gee-forest fit` first, and check "
            "its accuracy."
        )
    if outcome := results.current(step):
        return outcome
    raise InputError(
        f"One of {listing(results.records[step].files)} in {results.path} is missing or altered. "
        "Restore it, or run `gee-forest fit`."
    )


def _changed_sections(settings: Settings, saved: Mapping[str, Any]) -> list[str]:
    now = recorded(settings)
    return [f"[{one}]" for one in now if one not in FREE_SECTIONS and now[one] != saved.get(one)]


def model_files(settings: Settings, files: Mapping[str, str]) -> dict[str, str]:
    """Of the fingerprints of a study's `files`, those that must stay as they were at the fit."""
    folders = (f"{one.folder.as_posix()}: " for one in settings.imagery if one.folder)
    others = (*LATE, *folders)
    return {name: digest for name, digest in files.items() if not name.startswith(others)}


def _changed_fixed_scenes(
    inputs: Inputs, now: Mapping[str, str], then: Mapping[str, str], sampled: Mapping[str, Any]
) -> list[str]:
    """Imagery that does not move is in every period's map, so a change in it would pass as real."""
    changed = []
    for imagery in inputs.settings.imagery:
        if imagery.local_scenes and not imagery.is_season:
            scenes = scenes_of(imagery)
            found = inputs.local.scenes.touching(scenes, inputs.grid.whole)
            names = [scene_name(imagery.local_scenes, one) for one in found]
            count = sampled["scenes"].get(count_name(imagery, scenes), len(names))
            if count != len(names) or any(now[name] != then.get(name) for name in names):
                changed.append(f"the scenes of {count_name(imagery, scenes)}")
    return changed


def _require_same(changed: list[str]) -> None:
    if changed:
        raise InputError(f"Changed since the model was fitted: {listing(changed)}. {REFIT}")


class _LayoutAtFit(Layout):
    """A late scene of the model's own period must not move the grid or add a band."""

    def __init__(self, inputs: Inputs, fitted_on: Collection[str]) -> None:
        super().__init__(inputs.settings, inputs.files, lambda: inputs.plots)
        self._fitted_on = fitted_on

    def scenes(self, imagery: ImagerySettings) -> list[Scene]:
        found, folder = super().scenes(imagery), imagery.local_scenes
        fitted = [one for one in found if folder and scene_name(folder, one) in self._fitted_on]
        return fitted or found
