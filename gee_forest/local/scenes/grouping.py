"""Which images make up one scene, and which scenes repeat another."""

import filecmp
import logging
from collections import defaultdict
from collections.abc import Iterable

from gee_forest.errors import InputError
from gee_forest.local.scenes.bands import FLAGS
from gee_forest.local.scenes.images import Image

logger = logging.getLogger(__name__)

# The images of one scene, the finest first.
Group = list[Image]


def group_images(images: Iterable[Image]) -> list[Group]:
    by_day = defaultdict(list)
    for image in sorted(images, key=lambda image: (image.pixel, not image.metadata, image.path)):
        by_day[image.day].append(image)
    return [group for day in sorted(by_day) for group in _without_repeats(_groups(by_day[day]))]


def _groups(images: list[Image]) -> list[Group]:
    groups: list[Group] = []
    for image in images:
        related = [group for group in groups if all(_may_join(image, each) for each in group)]
        same = [group for group in related if _is_same_ground(image, group[0])]
        # One coarse file may serve several fine tiles.
        nested = [
            group
            for group in related
            if (image.covers(group[0]) or group[0].covers(image)) and not _twins(image, group)
        ]
        for group in same or nested:
            _check_copies(image, group)
            group.append(image)
        if not (same or nested):
            groups.append([image])
    return groups


def _may_join(one: Image, other: Image) -> bool:
    is_same_product = one.identity.product == other.identity.product
    return is_same_product and one.identity.agrees_with(other.identity, "tile", "time", "baseline")


def _is_same_ground(one: Image, other: Image) -> bool:
    return one.covers(other) and other.covers(one)


def _twins(image: Image, group: Group) -> list[Image]:
    """The images that hold one of the same bands at the same resolution."""
    return [
        other
        for other in group
        if other.bands.keys() & image.bands.keys() and abs(other.pixel / image.pixel - 1) < 0.01
    ]


def _check_copies(image: Image, group: Group) -> None:
    if image.identity.product:
        return
    for twin in _twins(image, group):
        # Files of different bands may well each carry the cloud mask.
        shared = (twin.bands.keys() & image.bands.keys()) - FLAGS.keys()
        if shared and not filecmp.cmp(twin.path, image.path, shallow=False):
            raise InputError(
                f"{twin.path} and {image.path} both hold {min(shared)} of {image.day} for the "
                "same ground, but they differ. Keep one; or, if they are from different tiles, "
                "put the tile in each name, as in T33UXP."
            )


def _without_repeats(groups: list[Group]) -> list[Group]:
    kept: list[Group] = []
    for group in sorted(groups, key=_merit, reverse=True):
        if better := next((other for other in kept if _replaces(other, group)), None):
            logger.info("%s repeats %s and is left out.", group[0].path, better[0].path)
        else:
            kept = [other for other in kept if not _replaces(group, other)] + [group]
    return kept


def _bands(group: Group) -> set[str]:
    return {name for image in group for name in image.bands}


def _merit(group: Group) -> tuple[int, int, str]:
    """The more complete is better, and then the later processed."""
    identity = group[0].identity
    return len(_bands(group)), identity.baseline, identity.product


def _replaces(group: Group, other: Group) -> bool:
    mine, theirs = group[0].identity, other[0].identity
    # Reprocessing shifts the time at which a strip begins.
    fields = ["tile", "time", "strip"] if mine.baseline == theirs.baseline else ["tile", "time"]
    is_complete = len(_bands(group)) >= len(_bands(other))
    return is_complete and mine.agrees_with(theirs, *fields) and group[0].covers(other[0])
