"""A target of classes, and telling it from one of amounts."""

from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd

from gee_forest.errors import InputError, listing
from gee_forest.plots.attributes import holds_labels, missing_labels
from gee_forest.plots.cells import WHOLE, class_key, is_missing, is_word
from gee_forest.plots.numbers import MISSING_CODES, SMALL_MISSING_CODES
from gee_forest.plots.table import Table

MAX_CLASSES = 100
# A column looks like codes if it has no more values than this, with this many plots to each.
MOST_CODES, PLOTS_PER_CODE = 20, 4

_GAP_CODES = {str(code) for code in (*MISSING_CODES, *SMALL_MISSING_CODES)}


def read_classes(table: Table, name: str, keep: Collection[str], notes: list[str]) -> pd.Series:
    """Each plot's label in its class's commonest spelling, or NaN. `notes` is told of changes."""
    cells = table.text(name)
    counts = Counter(filter(None, cells))
    gaps = missing_labels(counts, keep)
    gaps += [label for label in counts if class_key(label) in _GAP_CODES and label not in keep]
    spellings: dict[str, list[str]] = {}
    for label, _ in counts.most_common():
        if label not in gaps:
            spellings.setdefault(class_key(label), []).append(label)
    _require_classes(str(cells.name), [labels[0] for labels in spellings.values()])
    if gaps:
        notes.append(
            f"{sum(counts[gap] for gap in gaps):,} plots marked {_quoted(gaps)} count as having "
            f"no {cells.name}. If that is a class, list it under [plots] as keep_labels."
        )
    spelled: dict[str, str] = {}
    for key, labels in spellings.items():
        chosen = key if WHOLE.fullmatch(key) else " ".join(labels[0].split())
        spelled |= dict.fromkeys(labels, chosen)
        if len(labels) > 1:
            notes.append(f"The labels {_quoted(labels)} are taken as one class, '{chosen}'.")
    return cells.map(spelled).astype(object)


def explain_words(table: Table, name: str, *, is_declared: bool) -> None:
    """Say why a target holds no amounts. A stray word among many numbers is left as a typo."""
    cells = table.text(name)
    labels = [label for label in cells.unique() if not is_missing(label)]
    if holds_labels(table, name):
        raise InputError(
            f"The target '{cells.name}' holds text ({listing(labels, 4)}), but `unit` or `task` "
            "asks for amounts. Remove that key to map classes, or name a column of numbers."
        )
    words = [label for label in labels if is_word(label)]
    if words and not is_declared and _are_few(len(labels), int(cells.isin(labels).sum())):
        raise table.fault(name)(
            cells.isin(words).idxmax(),
            'is not a number. Correct it or, if these are classes, set task = "classification".',
        )


def may_be_codes(amounts: pd.Series) -> bool:
    """Whether a column holds whole numbers that repeat, as codes do, but counts do too."""
    values = np.unique(amounts.dropna())
    return not (values % 1).any() and 1 < len(values) <= min(MAX_CLASSES, amounts.count() / 2)


def require_not_codes(amounts: pd.Series, notes: list[str]) -> None:
    """The mean of class codes is nonsense, so likely ones must be declared. Others get a note."""
    if not may_be_codes(amounts):
        return
    values = np.unique(amounts.dropna())
    found = f"The target '{amounts.name}' holds only {listing(map(int, values))}"
    remedy = (
        'Under [plots], set task = "classification" if those are class codes, or '
        'task = "regression" if they are amounts.'
    )
    if _are_few(len(values), amounts.count()):
        raise InputError(f"{found}. {remedy}")
    notes.append(f"{found}, which are taken as amounts. {remedy}")


def _are_few(values: int, plots: int) -> bool:
    return values <= min(MOST_CODES, plots / PLOTS_PER_CODE)


def _require_classes(name: str, labels: list[str]) -> None:
    if not labels:
        raise InputError(f"The target '{name}' has no labels. Fill it in or name another column.")
    if len(labels) > MAX_CLASSES:
        raise InputError(
            f"The target '{name}' has {len(labels):,} different labels ({listing(labels, 4)}); a "
            f"map may have {MAX_CLASSES} classes. Merge them, or name another column."
        )


def _quoted(labels: list[str]) -> str:
    return listing(f"'{label}'" for label in labels)
