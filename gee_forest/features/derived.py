"""Features made of other features: formulas, textures and window statistics."""

from collections.abc import Callable, Sequence

from gee_forest.errors import InputError
from gee_forest.features.expression import apply
from gee_forest.features.feature import Feature
from gee_forest.features.formula import parse, symbols
from gee_forest.features.neighbourhoods import TEXTURE_FORMULAS, FineWindow, Texture, Window
from gee_forest.features.sources import Statistic, engines_of


def scaled_formula(stored: str, scale: float, offset: float) -> str:
    shift = f" {'-' if offset < 0 else '+'} {abs(offset):g}"
    return stored + f" * {scale:g}" * (scale != 1) + shift * (offset != 0)


def formula_feature(name: str, formula: str, find: Callable[[str], Feature]) -> Feature:
    """The user's formula over the features that `find` knows."""
    used = {symbol: find(symbol) for symbol in symbols(formula)}
    expression = parse(formula, {symbol: one.expression for symbol, one in used.items()})
    if len(engines_of(expression)) != 1:
        raise InputError(
            f"The formula of {name} must use features, and all from Earth Engine or all from disk."
        )
    sources = "; ".join(dict.fromkeys(one.source for one in used.values()))
    return Feature(name, expression, sources, formula, _reflectances(*used.values()))


def textures(of: Feature, size: int, levels: int, measures: Sequence[str]) -> list[Feature]:
    _require_linear(of)
    low, span = (Statistic("grey_range", (of.expression,), index) for index in range(2))
    scaled = apply("floor", (of.expression - low) / span * levels)
    grey = apply("min", apply("max", scaled, 0), levels - 1)
    matrix = (
        f"p(i, j) is the co-occurrence matrix of {of.name} in {size} × {size} pixels, with "
        f"{levels} grey levels spanning {span.key} from {low.key}; mean of four directions"
    )
    return [
        Feature(
            f"{of.name}_glcm_{measure}_{size}x{size}",
            Texture(grey, size, levels, measure),
            of.source,
            f"{TEXTURE_FORMULAS[measure]}, where {matrix}",
            of.reflectances,
        )
        for measure in measures
    ]


def windows(
    of: Feature,
    size: int,
    statistics: Sequence[str],
    *,
    cell_m: float,
    is_fine: bool = False,
    is_round: bool = False,
    label: str | None = None,
) -> list[Feature]:
    """Statistics around each pixel, in the grid's pixels or, if `is_fine`, the raster's own."""
    _require_linear(of)
    node = FineWindow if is_fine else Window
    extent = f"a circle {size} cells across" if is_round else f"{size} × {size} cells"
    return [
        Feature(
            f"{of.name}_{statistic}_{label or f'{size}x{size}'}",
            node(of.expression, size, statistic, is_round),
            of.source,
            f"{statistic} of {of.name} in {extent} of {cell_m:.3g} m",
            of.reflectances,
            is_at_centre=label is not None,
        )
        for statistic in statistics
    ]


def _require_linear(feature: Feature) -> None:
    if feature.is_bearing:
        raise InputError(
            f"{feature.name} jumps from 360 to 0, so it has no texture or window statistics. "
            "Use northness and eastness."
        )


def _reflectances(*features: Feature) -> tuple[Feature, ...]:
    return tuple(band for feature in features for band in feature.reflectances)
