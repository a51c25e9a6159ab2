"""The choices of how to validate. They are also the keys of `[validation]`."""

from collections.abc import Sequence
from dataclasses import dataclass

METHODS = ("auto", "k-fold", "knndm", "spatial-blocks", "leave-one-out", "hold-out")
DESIGNS = ("purposive", "random", "systematic")


@dataclass(frozen=True)
class Options:
    method: str = "auto"
    folds: int = 5
    test_share: float = 0.2
    block_size_m: float | None = None
    ranges: Sequence[float] = ()  # Where to cut the target into classes; by default its quartiles.
    outlier_sd: float = 3.0
    drop_outliers: bool = False
    precision: float = 0.1
    confidence: float = 0.95
    select_first: bool = False
    uncertainty: bool = True
