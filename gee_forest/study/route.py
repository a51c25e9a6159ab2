"""Where a model is applied: inside Earth Engine, or here on downloaded features."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gee_forest.earthengine.engine import BLOCK_BYTES
from gee_forest.earthengine.lattice import BLOCK, MAX_POINTS
from gee_forest.earthengine.translation.nodes import layers_of
from gee_forest.earthengine.translation.parity import ParityError
from gee_forest.earthengine.translation.tree_text import UntranslatableError
from gee_forest.frozen.model import FrozenModel
from gee_forest.mapping.land import Land
from gee_forest.mapping.maps import land_pixels
from gee_forest.mapping.pixel_sample import SAMPLE_PIXELS
from gee_forest.mapping.stack import Stack
from gee_forest.study.inputs import Inputs
from gee_forest.study.remote_layers import UncheckedError, checked_layers, require_remote
from gee_forest.study.results import Outcome

logger = logging.getLogger(__name__)

# On much less land, the pixel sample is so dense that the features' blocks are downloaded whole.
LEAST_PIXELS = 2 * SAMPLE_PIXELS * BLOCK**2 // MAX_POINTS
# Sampling caches the blocks under large polygons, which must not decide the route of a province.
MOST_CACHED_SHARE = 0.1
# Sorting at every pixel costs quota, and unlike a sum it cannot be done a few plots at a time.
MOST_SORTED_PLOTS = 1000


class Route(NamedTuple):
    is_remote: bool
    why: str
    # Results that exist came from trees that were uploaded before, if they had to be.
    is_begun: bool = False
    # The prediction and the model's bands, once Earth Engine's have passed the parity check.
    layers: Stack | None = None

    @property
    def reason(self) -> str:
        place = "inside Earth Engine" if self.is_remote else "on this computer"
        return f"The model runs {place}, as {self.why}."


def choose_route(
    inputs: Inputs, done: Mapping[str, Outcome], model: FrozenModel, stack: Stack
) -> Route:
    """The route for a stack of the model's features."""
    route = plan_route(inputs, model, stack, inputs.lands)
    if not route.is_remote:
        return route
    is_forced = inputs.settings.output.route == "earthengine"
    may_upload = is_forced or route.is_begun or bool(inputs.settings.export.assets)
    try:
        layers = checked_layers(inputs, done, model, stack, may_upload=may_upload)
    except (UntranslatableError, UncheckedError, ParityError) as error:
        if is_forced:
            raise
        if isinstance(error, ParityError):
            logger.warning("%s", error)
        return Route(False, error.reason)
    return route._replace(layers=layers)


def plan_route(inputs: Inputs, model: FrozenModel, stack: Stack, lands: Sequence[Land]) -> Route:
    """The route as far as it is known without a request, unless one of `lands` needs one."""
    setting = inputs.settings.output.route
    if setting == "earthengine":
        require_remote(stack)
    if setting != "auto":
        return Route(setting == "earthengine", f'[output] route is "{setting}"')
    try:
        require_remote(stack)
        return _by_region(inputs, model, stack, lands) or _by_model(inputs, model)
    except UntranslatableError as error:
        return Route(False, error.reason)


def _by_region(
    inputs: Inputs, model: FrozenModel, stack: Stack, lands: Sequence[Land]
) -> Route | None:
    """Quota is metered, so the route must not compute the features twice."""
    engine, features = inputs.earth_engine, [one.expression for one in stack.features]
    pixels = land_pixels(lands, inputs.grid, inputs.settings.output.tile_size)
    blocks = engine.blocks_under(list(pixels))
    held, begun = (engine.cached_share(e, blocks) for e in (features, layers_of(model, features)))
    if begun and begun >= held:
        return Route(True, "its results are already in the cache, in whole or in part", True)
    if sum(pixels.values()) < LEAST_PIXELS:
        return Route(False, "the region is so small that its features are downloaded anyway")
    if held > MOST_CACHED_SHARE:
        return Route(False, "features that were downloaded before are in the cache")
    return None


def _by_model(inputs: Inputs, model: FrozenModel) -> Route:
    # Importing the client takes a second, which most runs need not spend.
    from gee_forest.earthengine.translation import sizes

    if (plots := sizes.sorted_plots(model)) > MOST_SORTED_PLOTS:
        return Route(False, f"Earth Engine would sort {plots:,} plots at every pixel")
    trees, sent = sizes.tree_bytes(model), sizes.other_bytes(model)
    if sent > sizes.MAX_BYTES:
        return Route(False, sizes.over_limit(sent))
    if trees + sent <= sizes.MAX_BYTES:
        sent += trees
    elif not inputs.settings.export.assets:
        why = f"{sizes.over_limit(trees + sent)}, and [export] assets names no folder for it"
        return Route(False, why)
    # Every request carries the model.
    remote, local = sent + (1 + len(model.bands)) * BLOCK_BYTES, len(model.features) * BLOCK_BYTES
    less, more = (f"{size / 1e6:.2f} MB" for size in sorted([remote, local]))
    return Route(remote < local, f"that moves {less} per request, and the other route {more}")
