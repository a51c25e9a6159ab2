"""A raster's bands as features."""

from gee_forest.features.derived import scaled_formula
from gee_forest.features.expression import rescale
from gee_forest.features.feature import Feature
from gee_forest.features.sources import RasterBand
from gee_forest.local.raster import Raster


def band_features(
    raster: Raster,
    path: str,
    *,
    scale: float | None = None,
    offset: float | None = None,
    nodata: float | None = None,
    resampling: str = "auto",
) -> list[Feature]:
    """One feature per band. `scale` and `offset` each replace the file's own tag."""
    features = []
    for band, name in raster.band_names.items():
        factor = raster.scales[band - 1] if scale is None else scale
        shift = raster.offsets[band - 1] if offset is None else offset
        expression = rescale(RasterBand(path, band, resampling, nodata), factor, shift)
        formula = scaled_formula(f"band {band}", factor, shift)
        features.append(Feature(name, expression, raster.path.name, formula))
    return features
