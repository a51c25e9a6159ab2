"""A study's features, each under a name of its own."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from gee_forest.errors import InputError, listing, suggestion
from gee_forest.features.feature import Feature

MAX_FEATURES = 5000


@dataclass(frozen=True)
class Source:
    """The features of one composite, set of rasters or layer."""

    features: tuple[Feature, ...]
    # Put before the features' names where another source has the same ones.
    label: str
    # Bands that are no features, though features may be made of them.
    spare: tuple[Feature, ...] = ()

    def prefixed(self, prefix: str) -> "Source":
        def rename(features: Iterable[Feature]) -> tuple[Feature, ...]:
            return tuple(replace(one, name=f"{prefix}_{one.name}") for one in features)

        return Source(rename(self.features), self.label, rename(self.spare))

    def named(self, name: str | None) -> "Source":
        """Under the user's name: the whole name of a lone feature, or else a prefix."""
        if name and len(self.features) == 1 and not self.spare:
            return replace(self, features=(replace(self.features[0], name=name),))
        return self.prefixed(name) if name else self


class Recipe:
    """Collects the sources' features, and then those that are made of them."""

    def __init__(self, sources: Sequence[Source]) -> None:
        shared = _repeated(one.name for source in sources for one in source.features)
        self.features: list[Feature] = []
        self._spare: list[Feature] = []
        for source in sources:
            if any(one.name.casefold() in shared for one in source.features):
                source = source.prefixed(source.label)
            self.add(source.features)
            self._spare += source.spare

    def add(self, features: Iterable[Feature]) -> None:
        self.features += features
        if twice := _repeated(one.name for one in self.features):
            raise InputError(
                f"Several features are called {listing(sorted(twice))}. Give each source its own "
                "`name`, or a raster's bands their own `band_names`, and ask for each only once."
            )
        if len(self.features) > MAX_FEATURES:
            raise InputError(f"The study has more than the limit of {MAX_FEATURES:,} features.")

    def find(self, name: str) -> Feature:
        """The feature or spare band of that name, to make another feature of."""
        for candidates in (self.features, self._spare):
            match [one for one in candidates if one.name.casefold() == name.casefold()]:
                case [one] if one.categories is None:
                    return one
                case [one]:
                    raise InputError(
                        f"{one.name} holds categories, which cannot be calculated with."
                    )
                case [_, _, *_]:
                    raise InputError(f"Several sources have a band {name}. Give each a `name`.")
        known = (one.name for one in (*self.features, *self._spare))
        raise InputError(f"There is no feature '{name}'. {suggestion(name, known)}")

    def select(self, patterns: Sequence[str]) -> list[Feature]:
        """`find` for each name. A pattern such as B* stands for the features that it matches."""
        found = [one for pattern in patterns for one in self._matching(pattern)]
        return [self.find(name) for name in dict.fromkeys(found)]

    def drop(self, patterns: Sequence[str]) -> None:
        names = {name.casefold() for pattern in patterns for name in self._matching(pattern)}
        if unknown := names - {one.name.casefold() for one in self.features}:
            name = min(unknown)
            hint = suggestion(name, (one.name for one in self.features))
            raise InputError(f"There is no feature '{name}' to drop. {hint}")
        self.features = [one for one in self.features if one.name.casefold() not in names]

    def _matching(self, pattern: str) -> list[str]:
        return [one.name for one in self.features if fnmatchcase(one.name, pattern)] or [pattern]


def _repeated(names: Iterable[str]) -> set[str]:
    return {name for name, count in Counter(map(str.casefold, names)).items() if count > 1}
