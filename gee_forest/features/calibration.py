"""Constants that are estimated from a sample of pixels, once, before any plot or tile is read."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gee_forest.errors import InputError
from gee_forest.features.expression import Constant, Expression, rewrite, walk
from gee_forest.features.sources import Composite, SceneConstant, Scenes, Statistic

Samples = NDArray[np.float32]
# How many years after the written ones the seasons are, or a function that gives each its dates.
When = int | Callable[[Scenes], Scenes]
Array = NDArray[np.float64]

LEAST_PIXELS = 30
# On land flatter than this, illumination varies too little to tell its effect from anything else.
LEAST_ILLUMINATION_SD = 0.01


class Calibration:
    """Makes expressions ready for an engine.

    `constants` holds the study-wide values by their node's key. They go into the model, so a
    feature means the same in any year. Values per scene are found for whichever scenes are used.
    """

    def __init__(
        self,
        sample: Callable[[Sequence[Expression]], Samples],
        sample_scenes: Callable[[Scenes, Sequence[Expression]], Mapping[str, Samples]],
    ) -> None:
        self.constants: dict[str, float] = {}
        self._sample, self._sample_scenes = sample, sample_scenes
        self._per_scene: dict[Expression, Expression] = {}

    def resolve(self, expressions: Iterable[Expression], when: When = 0) -> list[Expression]:
        """The expressions with all constants filled in, and their seasons moved."""
        expressions = list(expressions)
        self._estimate_constants(expressions)
        return self._ready(expressions, when)

    def spell(self, formula: str) -> str:
        for key, value in self.constants.items():
            formula = formula.replace(key, f"{value:.4g}")
        return formula.replace("+ -", "- ").replace("- -", "+ ")

    def _estimate_constants(self, expressions: list[Expression]) -> None:
        """In rounds, since a constant may need others. A round reads the pixels once."""
        nodes = [n for n in walk(expressions) if isinstance(n, Statistic) and not n.scenes]
        while pending := {node for node in nodes if node.key not in self.constants}:
            groups = dict.fromkeys((n.method, n.samples) for n in nodes if n in pending)
            ready = [group for group in groups if pending.isdisjoint(walk(group[1]))]
            inputs = list(dict.fromkeys(one for _, samples in ready for one in samples))
            values = self._sample(self._ready(inputs, 0))
            estimates = {
                (method, samples): METHODS[method](_complete(values[[*map(inputs.index, samples)]]))
                for method, samples in ready
            }
            for node in nodes:
                if (found := estimates.get((node.method, node.samples))) is not None:
                    self.constants[node.key] = float(found[node.index])

    def _ready(self, expressions: list[Expression], when: When) -> list[Expression]:
        def fill(old: Expression, node: Expression) -> Expression:
            return Constant(self.constants[old.key]) if old.key in self.constants else node

        expressions = moved(rewrite(expressions, fill), when)
        pending = [
            n for n in walk(expressions) if isinstance(n, Statistic) and n not in self._per_scene
        ]
        for scenes in dict.fromkeys(node.scenes for node in pending if node.scenes):
            self._estimate_per_scene(scenes, [node for node in pending if node.scenes == scenes])
        return rewrite(expressions, lambda old, node: self._per_scene.get(old, node))

    def _estimate_per_scene(self, scenes: Scenes, nodes: list[Statistic]) -> None:
        inputs = list(dict.fromkeys(one for node in nodes for one in node.samples))
        samples = self._sample_scenes(scenes, inputs)
        for node in nodes:
            rows, method = [inputs.index(one) for one in node.samples], METHODS[node.method]
            found = {
                name: method(_complete(one[rows]))[node.index] for name, one in samples.items()
            }
            known = sorted((name, float(x)) for name, x in found.items() if np.isfinite(x))
            # A scene with too few clear pixels borrows from the others.
            usual = float(np.median([value for _, value in known])) if known else 0.0
            self._per_scene[node] = SceneConstant(tuple(known), usual)


def moved(expressions: Iterable[Expression], when: When) -> list[Expression]:
    """The expressions with their seasons at another time."""

    def move(_: Expression, node: Expression) -> Expression:
        if isinstance(node, Composite | Statistic) and node.scenes:
            scenes = when(node.scenes) if callable(when) else node.scenes.moved(when)
            return replace(node, scenes=scenes)
        return node

    return rewrite(expressions, move)


def _complete(values: Samples) -> NDArray[np.float64]:
    return values[:, ~np.isnan(values).any(axis=0)].astype(np.float64)


def grey_range(values: Array) -> Array:
    """The lowest value and the span of the grey levels. Stray pixels must not stretch them."""
    low, high = np.percentile(_enough(values, "textures"), [1, 99])
    return np.array([low, (high - low) or np.ptp(values) or 1.0])


def principal_components(values: Array) -> Array:
    """For each component in turn, its loadings and then its mean."""
    _, vectors = np.linalg.eigh(np.cov(_enough(values, "principal components")))
    loadings = vectors.T[::-1]
    # A component's sign is arbitrary, so its largest loading is made positive.
    loadings *= np.sign([row[np.abs(row).argmax()] for row in loadings])[:, None]
    return np.column_stack([loadings, loadings @ values.mean(axis=1)]).ravel()


def detail_gains(values: Array) -> Array:
    """The regression of the first row on the others, with a slight ridge as they are alike."""
    target, guides = values[0], _enough(values, "sharpening")[1:]
    gram = guides @ guides.T
    ridge = 1e-3 * np.trace(gram) / len(gram) + 1e-30
    return np.linalg.solve(gram + ridge * np.eye(len(gram)), guides @ target)


def illumination_response(values: Array) -> Array:
    """The relative change of reflectance per unit of cos(incidence), on flat ground.

    This is 1 / (C + cos zenith) for the C of the SCS+C correction. Unlike C, it stays finite when
    the terrain has no effect.
    """
    reflectance, illumination, on_flat = values
    if len(reflectance) < LEAST_PIXELS:
        return np.array([np.nan])
    if illumination.std() < LEAST_ILLUMINATION_SD:
        return np.array([0.0])
    slope, intercept = np.polyfit(illumination, reflectance, 1)
    level = intercept + slope * on_flat[0]
    # A matt surface under direct light alone gives 1 / cos zenith; twice that is not terrain.
    limit = 2 / on_flat[0]
    return np.array([np.clip(slope / level, -limit, limit) if level > 0 else 0.0])


def _enough(values: Array, purpose: str) -> Array:
    if values.shape[1] < LEAST_PIXELS:
        raise InputError(
            f"Only {values.shape[1]} pixels of a sample across the region have the data to set up "
            f"{purpose}. Check that the imagery covers the region, or lengthen its period."
        )
    return values


# Each gets one row of pixels for each of its inputs.
METHODS: dict[str, Callable[[Array], Array]] = {
    method.__name__: method
    for method in (grey_range, principal_components, detail_gains, illumination_response)
}
