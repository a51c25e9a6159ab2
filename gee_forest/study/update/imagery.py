"""Which scenes a period has just now."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

from gee_forest.features.sources import INGESTION_DELAY, Scenes
from gee_forest.local.scenes.scene import Scene
from gee_forest.mapping.stack import Stack
from gee_forest.study.imagery import count_name, require_cloud_bands, scenes_of
from gee_forest.study.settings.sources import ImagerySettings
from gee_forest.study.staleness import scene_digest, scene_name
from gee_forest.study.update.model import SavedModel
from gee_forest.study.update.periods import Period


@dataclass(frozen=True)
class PeriodImagery:
    saved: SavedModel
    period: Period
    today: date
    # The catalogue's counts of scenes that need no new request. A dry run makes none at all.
    known: Mapping[str, int]
    may_ask: bool

    @property
    def is_settled(self) -> bool:
        """Whether the catalogue should hold all of the period's scenes by now."""
        return self.period.end <= self.today - INGESTION_DELAY

    @property
    def is_remote(self) -> bool:
        return any(not season.folder for season in self.saved.seasons)

    @cached_property
    def at_first(self) -> dict[str, str]:
        return self.on_disk()

    def on_disk(self) -> dict[str, str]:
        """A fingerprint of each of the period's local scenes."""
        return {
            scene_name(imagery.local_scenes, scene): scene_digest(self.saved.results.hashes, scene)
            for imagery, scenes in self._local_scenes()
            if imagery.local_scenes
            for scene in scenes
        }

    @cached_property
    def counts(self) -> dict[str, int]:
        """How many scenes each season has."""
        counts = {}
        for season in self.saved.seasons:
            name = self._name(season)
            if name in self.known and not season.folder:
                counts[name] = self.known[name]
            elif season.folder or self.may_ask:
                scenes = replace(self.period.scenes(season), as_of=str(self.today))
                counts[name] = self.saved.inputs.engine_of(scenes).scene_count(scenes)
        return counts

    @cached_property
    def is_as_sampled(self) -> bool | None:
        """Whether its scenes are still those that the plots met. None if no plot met them."""
        saved = self.saved
        sampled, then = saved.done["sample"].facts["scenes"], saved.results.about["inputs"]
        for imagery in saved.inputs.settings.imagery:
            if (season := scenes_of(imagery)) in saved.seasons:
                count = sampled.get(count_name(imagery, self.period.scenes(season)))
                if count is None:
                    return None
                if count != self.counts.get(self._name(season), count):
                    return False
        return all(name in then and saved.hashes.get(name) == then[name] for name in self.at_first)

    def stack(self, marked: Collection[str]) -> Stack:
        """The model's features in this period, with the calibration of its fit.

        Downloads of the `marked` seasons serve only until the catalogue gains a scene. The others
        are shared with `run`.
        """
        for imagery, scenes in self._local_scenes():
            require_cloud_bands(imagery, scenes)

        def move(written: Scenes) -> Scenes:
            scenes, name = self.period.scenes(written), self._name(written)
            if scenes.folder or not written.is_season or name not in marked:
                return scenes
            return replace(scenes, as_of=f"{self.counts[name]} scenes")

        return self.saved.inputs.stack(self.saved.features, move)

    def _name(self, season: Scenes) -> str:
        scenes = self.period.scenes(season)
        source = scenes.folder.path if scenes.folder else " and ".join(scenes.collections)
        linked = f" with {scenes.link.collection}" if scenes.link else ""
        return f"{source}{linked} from {scenes.start} to {scenes.end}"

    def _local_scenes(self) -> Iterator[tuple[ImagerySettings, list[Scene]]]:
        inputs = self.saved.inputs
        for imagery in inputs.settings.imagery:
            if imagery.folder and (season := scenes_of(imagery)) in self.saved.seasons:
                scenes = inputs.local.scenes.touching(self.period.scenes(season), inputs.grid.whole)
                yield imagery, scenes
