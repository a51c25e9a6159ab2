"""From an [[imagery]] entry to features."""

from collections.abc import Sequence
from dataclasses import replace

from gee_forest.errors import InputError
from gee_forest.features.expression import Expression
from gee_forest.features.feature import Feature
from gee_forest.features.recipe import Source
from gee_forest.features.sensors import SENSORS, Sensor
from gee_forest.features.sharpening import Cells
from gee_forest.features.sources import Composite, Reducer, SceneBand, Scenes
from gee_forest.features.spectral import Spectrum, principal_components, ratios
from gee_forest.features.terrain import Terrain
from gee_forest.grid import Grid
from gee_forest.local.composites import OPTIONAL_FLAGS
from gee_forest.local.raster import Raster
from gee_forest.local.scenes.scene import Scene
from gee_forest.mapping.extent import SOUTHERN_FALSE_NORTHING_M
from gee_forest.study.settings.sources import ImagerySettings, SpectralSettings


def scenes_of(settings: ImagerySettings) -> Scenes:
    sensor, rule = SENSORS[settings.sensor], settings.clear_pixels
    scenes = sensor.scenes(settings.start, settings.end, rule, settings.local_scenes)
    return replace(scenes, is_season=settings.is_season)


def count_name(settings: ImagerySettings, scenes: Scenes) -> str:
    """The name under which the sample step records how many scenes there were."""
    return f"{settings.sensor}, {scenes.start} to {scenes.end}"


def imagery_source(
    settings: ImagerySettings, grid: Grid, on_disk: Sequence[Scene], terrain: Terrain | None
) -> Source:
    """`on_disk` are the period's scenes, if they come from a folder."""
    sensor, scenes = SENSORS[settings.sensor], scenes_of(settings)
    label = f"{settings.sensor.replace('-', '')}_{settings.start:%Y%m%d}"
    names = [name for name in sensor.bands if not on_disk or any(name in s.bands for s in on_disk)]
    require_cloud_bands(settings, on_disk)
    bands = [_composite(name, settings, scenes, terrain) for name in names]
    if sensor.is_block:
        bands = [replace(band, block=label) for band in bands]
    if settings.resampling != "nearest":
        bands = _resampled(bands, settings, grid, on_disk)
    spectrum = Spectrum(bands, sensor)
    source = spectral_source(
        spectrum,
        settings,
        label,
        default_bands=[band for band in bands if sensor.bands[band.name].is_default],
        default_indices=[name for name in sensor.default_indices if spectrum.can_give(name)],
    )
    if settings.count:
        seen = Composite(
            scenes, "count", sensor.clear_value(_finest(names, sensor), settings.clear_pixels)
        )
        count = Feature("clear_count", seen, spectrum.source, "number of clear observations")
        source = replace(source, features=(*source.features, count))
    return source.prefixed(settings.name) if settings.name else source


def spectral_source(
    spectrum: Spectrum,
    settings: SpectralSettings,
    label: str,
    *,
    default_bands: Sequence[Feature],
    default_indices: Sequence[str] = (),
) -> Source:
    kept = default_bands if settings.bands is None else map(spectrum.band, settings.bands)
    bands = list(dict.fromkeys(kept))
    indices = default_indices if settings.indices is None else settings.indices
    features = bands + list(dict.fromkeys(map(spectrum.index, indices)))
    if settings.ratios:
        features += ratios(bands or default_bands)
    if settings.tasseled_cap:
        features += spectrum.tasseled_cap()
    if settings.components:
        features += principal_components(bands or default_bands, settings.components)
    return Source(tuple(features), label, tuple(b for b in spectrum.bands if b not in bands))


def _composite(
    band: str, settings: ImagerySettings, scenes: Scenes, terrain: Terrain | None
) -> Feature:
    sensor = SENSORS[settings.sensor]
    value = sensor.clear_value(band, settings.clear_pixels)
    reducer: Reducer = "last" if sensor.is_yearly else settings.composite
    formula = sensor.quantity if sensor.is_yearly else f"{reducer} of clear {sensor.quantity}"
    if settings.correction != "none":
        if terrain is None:
            raise InputError("`correction` needs an elevation model: add [terrain] with a `dem`.")
        value = terrain.corrected(value, sensor.sun, scenes)
        formula += ", each scene corrected for terrain by SCS+C"
    title = f"{sensor.title}, {scenes.start} to {scenes.end}"
    feature = Feature(band, Composite(scenes, reducer, value), title, formula)
    # Scenes on disk may be stored in any scaling, so theirs is checked.
    return replace(feature, reflectances=(feature,)) if settings.folder else feature


def _finest(names: Sequence[str], sensor: Sensor) -> str:
    return min(names, key=lambda name: sensor.bands[name].resolution_m)


def require_cloud_bands(settings: ImagerySettings, on_disk: Sequence[Scene]) -> None:
    flags = {
        node.name for node in settings.clear_pixels.clear.walk() if isinstance(node, SceneBand)
    }
    for scene in on_disk:
        if lacking := flags - set(scene.bands) - set(OPTIONAL_FLAGS):
            raise InputError(
                f"The scene {scene.name} has no {min(lacking)} band, which tells where its clouds "
                'are. Add it or, if the scenes are free of cloud, set cloud_mask = "none".'
            )


def _resampled(
    bands: list[Feature], settings: ImagerySettings, grid: Grid, on_disk: Sequence[Scene]
) -> list[Feature]:
    cells = {band.name: _cells(band.name, settings, grid, on_disk) for band in bands}
    fine = [band for band in bands if cells[band.name].factor == 1]
    if not fine or len(fine) == len(bands):
        raise InputError(
            f'resampling = "{settings.resampling}" needs bands with the grid\'s pixels and coarser '
            f"ones, which {bands[0].source} does not have. Remove it."
        )

    def resample(band: Feature) -> Feature:
        own = cells[band.name]
        expression: Expression
        if settings.resampling == "bilinear":
            expression, how = own.bilinear(band.expression) + band.expression * 0, "bilinear"
        else:
            expression = own.sharpened(band.expression, [one.expression for one in fine])
            how = f"sharpened with {', '.join(one.name for one in fine)}"
        return replace(band, expression=expression, formula=f"{band.formula}; {how}")

    return [band if band in fine else resample(band) for band in bands]


def _cells(band: str, settings: ImagerySettings, grid: Grid, on_disk: Sequence[Scene]) -> Cells:
    """How a band's own cells lie on the grid."""
    sources = (Raster(scene.bands[band].path).grid for scene in on_disk if band in scene.bands)
    source = next((one for one in sources if one.crs == grid.crs), None)
    if source:
        size, x, y = source.transform.a, source.transform.c, source.transform.f
    else:
        # Sentinel-2 tiles start at multiples of 60 m from the equator.
        size, x = SENSORS[settings.sensor].bands[band].resolution_m, 0
        y = SOUTHERN_FALSE_NORTHING_M * (grid.crs.utm_zone or "").endswith("S")
    t = grid.transform
    steps = [size / t.a, size / -t.e, *map(float, grid.to_pixels(x, y))]
    is_whole = all(abs(step - round(step)) < 1e-3 for step in steps) and min(steps[:2]) > 0.5
    if not (is_whole and grid.is_upright and (source or grid.crs.utm_zone)):
        raise InputError(
            f'resampling = "{settings.resampling}" needs a grid of the scenes\' own finest pixels. '
            "Remove it, or remove [grid]."
        )
    return Cells(round(steps[0]), t.a, float(x), float(y))
