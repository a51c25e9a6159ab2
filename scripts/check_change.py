"""How often units are flagged as changed between synthetic maps, with and without a harvest.

`damaged` stands lose 12 % of their volume and `felled` ones 90 %. Each are 15 % of all stands.

Run from the repository's root: python -m scripts.check_change [SEEDS]
"""

import sys

import numpy as np
import pandas as pd

from gee_forest.estimation.change_noise import image_noise
from tests.estimation import pairs

FLAGS = ["exceeds_error", "stands_out"]
FIRST_SEED = 1000


def rates(kind, seed):
    pair = pairs.Pair(seed).noisy(kind).clouded()
    layers = {
        "tiny": pair.cells(4000),
        "stands": pair.stands,
        "large": pair.cells(16),
        "whole": np.zeros_like(pair.stands),
    }
    noise = image_noise(pair.before, pair.after)
    found = {name: pair.change(units, noise)[FLAGS].mean() for name, units in layers.items()}
    after = pair.after
    damaged = pair.harvested(0.15, taken=0.12)
    found["damaged"], pair.after = pair.change(pair.stands)[FLAGS].loc[damaged].mean(), after
    felled = pair.harvested(0.15)
    stands = pair.change(pair.stands)[FLAGS]
    found |= {"felled": stands.loc[felled].mean(), "not felled": stands.drop(felled).mean()}
    return pd.DataFrame(found).astype(float)


def main(seeds=20):
    runs = {
        (kind.__name__, seed): rates(kind, seed)
        for kind in pairs.NOISES + pairs.OTHER_NOISES
        for seed in range(FIRST_SEED, FIRST_SEED + seeds)
    }
    table = 100 * pd.concat(runs, names=["noise", "seed", "flag"])
    for summary in ("mean", "max"):
        print(f"\nPer cent of units flagged, {summary} of {seeds} seeds")
        print(
            table.groupby(["flag", "noise"], sort=False)
            .agg(summary)
            .sort_index()
            .round(1)
            .to_string()
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
