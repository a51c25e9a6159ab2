"""The ways of holding plots out, each with its description and its reason in words."""

from dataclasses import dataclass, replace

import numpy as np

from gee_forest.errors import InputError, listing, suggestion
from gee_forest.folds import hold_out, k_fold, leave_one_out, splits
from gee_forest.validation import spatial
from gee_forest.validation.options import DESIGNS, FOLDS, TEST_SHARES, Options
from gee_forest.validation.places import surroundings

FEWEST_GROUPS = 3
FEWEST_TO_TRAIN = 5
FEWEST_TO_SCORE = 3
MOST_FOLDS = 1000
ON_OTHERS = "predicted by a model chosen and fitted on the others alone"

Classes = np.ndarray | None


@dataclass(frozen=True)
class Split:
    fold: np.ndarray
    group: np.ndarray  # What was dealt into folds, and so counts as one independent observation.
    method: str
    explanation: str
    reason: str = "The study asks for this method, so the design did not choose it."
    distances_m: dict[str, float] | None = None  # Medians, to the nearest plot trained on.


def split_plots(
    options: Options,
    group: np.ndarray,
    seed: int,
    design: str = "purposive",
    points: np.ndarray | None = None,
    area: np.ndarray | None = None,
    classes: np.ndarray | None = None,
) -> Split:
    """The plots' folds. `group` numbers the plots' groups from 0.

    `points` are the plots' places and `area` regular places in the map, both in ground metres.
    Each of any `classes` is spread over the folds as far as the groups allow.
    """
    _check_request(design, group)
    if options.folds == FOLDS:
        options = options.model_copy(update={"folds": min(FOLDS, int(group.max()) + 1)})
    match options.method:
        case "auto" if design != "purposive":
            reason = (
                f"The plots are a {design} sample of the area, so random folds estimate the "
                "map's accuracy, where spatial folds would understate it."
            )
            split = replace(_k_fold(group, options.folds, seed, classes), reason=reason)
        case "auto" if points is None or not np.isfinite(points).all():
            reason = (
                "The plots are not declared a probability sample and not all have coordinates, "
                "so the folds are random and the score holds only for places like the plots."
            )
            split = replace(_k_fold(group, options.folds, seed, classes), reason=reason)
        case "auto" | "knndm":
            split = _matched(_located(points), area, group, options.folds, seed, classes)
        case "spatial-blocks":
            split = _blocks(_located(points), group, options, seed, classes)
        case "k-fold":
            split = _k_fold(group, options.folds, seed, classes)
        case "leave-one-out":
            split = _leave_one_out(group)
        case _:
            split = _hold_out(group, options.test_share, seed, classes)
    _check_sizes(split)
    if classes is not None:
        _check_classes(split, classes)
    return split


def matches_distances(method: str, design: str) -> bool:
    """Whether the folds depend on where the map lies."""
    return method == "knndm" or (method, design) == ("auto", "purposive")


def can_train(group: np.ndarray) -> bool:
    """Whether plots of these groups are enough to fit and tune a model on."""
    return len(group) >= FEWEST_TO_TRAIN and np.ptp(group) > 0


def _k_fold(group: np.ndarray, folds: int, seed: int, classes: Classes) -> Split:
    return Split(
        k_fold(len(group), group, folds, seed, classes),
        group,
        f"{folds}-fold cross-validation" + (" by group" if _is_grouped(group) else ""),
        f"The plots were dealt at random{_by_class(classes)} into {folds} folds"
        f"{_kept_whole(group)}, and each fold was {ON_OTHERS}.",
    )


def _matched(
    points: np.ndarray,
    area: np.ndarray | None,
    group: np.ndarray,
    folds: int,
    seed: int,
    classes: Classes,
) -> Split:
    land = "the land between them" if area is None else "the map"
    wanted = spatial.distances_to(points, surroundings(points) if area is None else area)
    split = _k_fold(group, folds, seed, classes)
    plots = "groups of plots" if _is_grouped(group) else "plots"
    if not spatial.are_clumped(points, group, wanted):
        reason = f"The {plots} lie no nearer to each other than to {land}, so random folds suit."
    elif not (found := spatial.knndm(points, group, wanted, folds, classes)) or not all(
        can_train(found[1][rows]) for rows, _ in splits(found[0])
    ):
        reason = (
            f"The {plots} lie in clumps too uneven for spatial folds, so the folds are random "
            f"and the score may be too high for {land}."
        )
    else:
        fold, clump = found
        explanation = (
            f"The plots were joined into {clump.max() + 1} clumps of neighbours"
            f"{_kept_whole(group)}. The clumps were dealt into {folds} folds by nearest neighbour "
            f"distance matching (kNNDM), and each fold was {ON_OTHERS}."
        )
        method = f"{folds}-fold spatial cross-validation by kNNDM"
        split = Split(fold, spatial.neighbourhoods(points, group, clump), method, explanation)
        reason = (
            f"The {plots} are not declared a probability sample, and parts of {land} lie further "
            "from a plot than the plots do from each other, so neighbours are held out together."
        )
    held_out = spatial.held_out_distances(points, split.fold)
    distances = {"area": float(np.median(wanted)), "held_out": float(np.median(held_out))}
    return replace(split, reason=reason, distances_m=distances)


def _blocks(
    points: np.ndarray, group: np.ndarray, options: Options, seed: int, classes: Classes
) -> Split:
    folds, size_m = options.folds, options.block_size_m or spatial.block_size(points, options.folds)
    block = spatial.square_blocks(points, group, size_m)
    if (count := block.max() + 1) < (needed := max(folds, FEWEST_GROUPS)):
        raise InputError(
            f"{folds} spatial folds need plots in {needed} or more blocks, but they lie in {count} "
            f"of {size_m:,g} m. Lower [validation] block_size_m or folds."
        )
    return Split(
        k_fold(len(block), block, folds, seed, classes),
        block,
        f"{folds}-fold cross-validation by spatial blocks",
        f"The plots lie in {count} squares of {size_m:,g} m{_kept_whole(group)}. The squares were "
        f"dealt at random into {folds} folds, and each fold was {ON_OTHERS}.",
    )


def _leave_one_out(group: np.ndarray) -> Split:
    grouped, count = _is_grouped(group), group.max() + 1
    plots = "groups of plots" if grouped else "plots"
    if count > MOST_FOLDS:
        raise InputError(
            f"Leave-one-out would fit a model for each of {count:,} {plots}; the limit is "
            f'{MOST_FOLDS:,}. With so many, method = "k-fold" and folds = 10 give nearly its score.'
        )
    return Split(
        leave_one_out(len(group), group),
        group,
        "leave-one-group-out cross-validation" if grouped else "leave-one-out cross-validation",
        f"Each of the {count} {plots} was {ON_OTHERS}.",
    )


def _hold_out(group: np.ndarray, test_share: float | None, seed: int, classes: Classes) -> Split:
    if test_share is None:
        test_share = TEST_SHARES["regression" if classes is None else "classification"]
    fold = hold_out(len(group), group, test_share, seed, classes)
    return Split(
        fold,
        group,
        f"hold-out of {100 * fold.mean():.0f} %" + (" by group" if _is_grouped(group) else ""),
        f"Of {len(fold)} plots, {fold.sum()} were set aside at random{_by_class(classes)}"
        f"{_kept_whole(group)}, and {ON_OTHERS}.",
    )


def _by_class(classes: Classes) -> str:
    return "" if classes is None else " within each class"


def _is_grouped(group: np.ndarray) -> bool:
    return group.max() + 1 < len(group)


def _kept_whole(group: np.ndarray) -> str:
    return f", keeping each of their {group.max() + 1} groups whole" if _is_grouped(group) else ""


def _located(points: np.ndarray | None) -> np.ndarray:
    if points is None or not np.isfinite(points).all():
        lacking = "all" if points is None else np.count_nonzero(~np.isfinite(points).all(axis=1))
        raise InputError(
            f"Spatial folds need coordinates, but {lacking} of the plots lack them. Give x, y and "
            'crs under [plots], or use method = "k-fold".'
        )
    return points


def _check_request(design: str, group: np.ndarray) -> None:
    if design not in DESIGNS:
        raise InputError(f"There is no design '{design}'. {suggestion(design, DESIGNS)}")
    if group.max() + 1 < FEWEST_GROUPS:
        raise InputError(
            f"Validation needs {FEWEST_GROUPS} or more independent groups of plots, but these "
            f"form {group.max() + 1}. Plots that share an id, cluster, pixel or ground are a group."
        )


def _check_sizes(split: Split) -> None:
    scored = np.count_nonzero(split.fold)
    if scored < FEWEST_TO_SCORE:
        raise InputError(
            f"A score needs {FEWEST_TO_SCORE} or more plots, but the {split.method} has {scored}. "
            "Raise test_share, or use k-fold."
        )
    for train, _ in splits(split.fold):
        if not can_train(split.group[train]):
            raise InputError(
                f"The {split.method} leaves too little to train on (plots: {len(train)}, "
                f"groups: {len(np.unique(split.group[train]))}); it takes {FEWEST_TO_TRAIN} plots "
                "in 2 groups. Hold fewer plots out at a time, or add plots."
            )


def _check_classes(split: Split, classes: np.ndarray) -> None:
    for train, held_out in splits(split.fold):
        if len(known := set(classes[train])) < 2:
            lacking = listing(sorted(set(classes[held_out]) - known))
            raise InputError(
                f"The {split.method} holds out all plots of {lacking} at once, which leaves only "
                f"{listing(known)} to train on. Add plots of {lacking} in other places."
            )
