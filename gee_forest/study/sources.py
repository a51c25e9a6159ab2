"""From [[imagery]] and [[rasters]] to features."""

from dataclasses import replace
from pathlib import Path

from gee_forest.errors import InputError
from gee_forest.features.feature import Feature
from gee_forest.features.recipe import Source, combine, spectral_features
from gee_forest.features.sensors import SENSORS
from gee_forest.local.bands import band_features
from gee_forest.local.raster import Raster
from gee_forest.study.settings import Settings
from gee_forest.study.settings.sources import ImagerySettings, RasterSettings


def study_features(settings: Settings, rasters: dict[Path, Raster]) -> tuple[Feature, ...]:
    return combine(
        [_imagery(imagery) for imagery in settings.imagery]
        + [_rasters(group, rasters) for group in settings.rasters]
    )


def _imagery(settings: ImagerySettings) -> Source:
    sensor = SENSORS[settings.sensor]
    title = f"{sensor.title}, {settings.start} to {settings.end}"
    formula = f"{settings.composite} of clear reflectance"
    composites = sensor.reflectance(
        settings.start, settings.end, reducer=settings.composite, cloud_mask=settings.cloud_mask
    )
    bands = [Feature(name, value, title, formula) for name, value in composites.items()]
    indices = sensor.default_indices if settings.indices is None else settings.indices
    features = spectral_features(bands, keep=settings.bands, indices=indices, sensor=sensor)
    source = Source(features, f"{settings.sensor.replace('-', '')}_{settings.start:%Y%m%d}")
    return source.prefixed(settings.name) if settings.name else source


def _rasters(settings: RasterSettings, rasters: dict[Path, Raster]) -> Source:
    options = settings.model_dump(include={"scale", "offset", "nodata", "resampling"})
    bands = [
        band
        for path in settings.path
        for band in band_features(rasters[path], path.as_posix(), **options)
    ]
    if names := settings.band_names:
        if len(names) != len(bands):
            raise InputError(
                f"`band_names` lists {len(names)} names for the {len(bands)} bands of "
                f"{bands[0].source}. Name every band, in order."
            )
        bands = [replace(band, name=name) for band, name in zip(bands, names, strict=True)]
    sensor = SENSORS[settings.sensor] if settings.sensor else None
    features = spectral_features(
        bands, keep=settings.bands, indices=settings.indices, sensor=sensor
    )
    source = Source(features, settings.path[0].stem)
    if settings.name and len(bands) == 1 == len(features):
        return replace(source, features=(replace(features[0], name=settings.name),))
    return source.prefixed(settings.name) if settings.name else source
