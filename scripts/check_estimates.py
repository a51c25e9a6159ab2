"""How often the 95 % intervals of estimates hold the truth, on lidar heights and synthetic land.

    python scripts/check_estimates.py DATA/bc_landsat_lidar

Each sample of plots trains a ridge regression on splines, with five folds for held-out residuals.
Blocks of lidar hold no plot and are at least half covered; synthetic units are all that are too
small for an estimate of their own. `worst` is the coverage that a tenth of the samples fall short
of, as a user has only one. Widths are in the target's unit, and `z` is the root mean square of
error over standard error.
"""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from check_intervals import lidar_pixels
from scipy.fft import irfft2, rfft2
from scipy.sparse import csr_array, vstack
from scipy.spatial import KDTree
from sklearn.preprocessing import SplineTransformer
from threadpoolctl import threadpool_limits

from gee_forest.estimation.blocks import evenly
from gee_forest.estimation.jackknife import deviations, subsamples
from gee_forest.estimation.means import estimate_means
from gee_forest.estimation.survey import Design, Points, Sample, Units
from gee_forest.folds import k_fold, splits

PIXEL_M, PIXEL_HA, POSITIONS = 30, 0.09, 16


@dataclass
class Land:
    """Pixels with a known truth. The first row of `members` is the whole, the others units."""

    basis: np.ndarray
    truth: np.ndarray
    positions: np.ndarray
    members: csr_array
    kinds: np.ndarray
    units: Units

    @classmethod
    def of(cls, features, truth, rows, columns, block=None, stands=None):
        """The units are squares of `block` pixels a side, or `stands`, which number the pixels."""
        groups = [csr_array(np.ones((1, len(truth))))]
        if block or stands is not None:
            labels = rows // block * 10**6 + columns // block if block else stands
            unit = np.unique(labels, return_inverse=True)[1]
            members = csr_array((np.ones(len(unit)), (unit, np.arange(len(unit)))))
            groups.append(members[members.sum(axis=1) >= (block or 1) ** 2 / 2])
        kind = f"{block} x {block}" if block else "stands"
        kinds = ["whole"] + [kind] * sum(one.shape[0] for one in groups[1:])
        members, positions = vstack(groups, format="csr"), np.c_[columns, rows] * float(PIXEL_M)
        spread = np.full((len(kinds), POSITIONS, 2), np.nan)
        for unit, pixels in enumerate(np.split(members.indices, members.indptr[1:-1])):
            chosen = evenly(positions[np.sort(pixels)], POSITIONS)
            spread[unit, : len(chosen)] = chosen
        pixels = members.sum(axis=1)
        units = Units(area_ha=pixels * PIXEL_HA, pixels=pixels, positions=spread)
        splines = SplineTransformer(n_knots=4, degree=2, knots="quantile").fit_transform(features)
        return cls(splines, truth, positions, members, np.array(kinds), units)

    def predict(self, plots, at=slice(None)):
        centre, mean = self.basis[plots].mean(axis=0), self.truth[plots].mean()
        x = self.basis[plots] - centre
        slopes = np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ (self.truth[plots] - mean))
        return self.basis[at] @ slopes - centre @ slopes + mean

    def estimate(self, plots, design, seed):
        group = np.arange(len(plots)) if design.cluster is None else design.cluster
        held_out, mapped = np.empty(len(plots)), self.predict(plots)
        for rest, held in splits(k_fold(len(plots), design.cluster, 5, seed)):
            held_out[held] = self.predict(plots[rest], plots[held])

        def refits():
            is_kept = subsamples(group, seed)
            maps = np.array([self.predict(plots[kept]) for kept in is_kept])
            return deviations(maps, maps[:, plots], is_kept)

        table = estimate_means(
            replace(self.units, map_mean=self.members @ mapped / self.units.pixels),
            Sample(
                observed=self.truth[plots],
                predicted=held_out,
                members=self.members[:, plots],
                positions=self.positions[plots],
                design=design,
            ),
            Points(
                predicted=mapped, members=self.members, positions=self.positions, deviations=refits
            ),
        ).table
        truth = self.members @ self.truth / self.units.pixels
        return table.assign(truth=truth, kind=self.kinds, seed=seed)


def report(title, tables, among="method != 'model-assisted'"):
    rows = pd.concat(tables, ignore_index=True).query(f"kind == 'whole' or {among}")
    rows = rows.assign(
        covered=rows["truth"].between(rows["mean_lower"], rows["mean_upper"]),
        width=rows["mean_upper"] - rows["mean_lower"],
        z=((rows["mean"] - rows["truth"]) / rows["mean_se"]) ** 2,
    )
    for kind, of_kind in rows.groupby("kind", sort=False):
        covered, width, z = of_kind[["covered", "width", "z"]].mean()
        worst = of_kind.groupby("seed")["covered"].mean().quantile(0.1)
        line = f"  {title:18}{kind:8}{covered:7.1%}{width:7.2f} wide  z {z**0.5:.2f}"
        print(line if kind == "whole" else f"{line}  worst {worst:.0%}", flush=True)
        title = ""


def at_random(land, seed, count=100):
    plots = np.random.default_rng(seed).choice(len(land.truth), count, replace=False)
    return land.estimate(plots, Design(kind="random"), seed)


def on_a_grid(land, seed, step=12):
    """No two plots are close, so they show nothing of the correlation within a block."""
    start = np.random.default_rng(seed).integers(step, size=2)
    plots = np.flatnonzero((land.positions / PIXEL_M % step == start).all(axis=1))
    return land.estimate(plots, Design(kind="systematic"), seed)


def in_clumps(land, seed, clumps=12, size=8):
    """Purposive plots: clumps of some 300 m across, all in the western two thirds of the land."""
    random, east = np.random.default_rng(seed), land.positions[:, 0]
    plots = []
    for centre in random.choice(np.flatnonzero(east <= np.quantile(east, 2 / 3)), clumps):
        near = np.argsort(np.linalg.norm(land.positions - land.positions[centre], axis=1))[:80]
        plots.extend(random.choice(np.setdiff1d(near, plots), size, replace=False))
    return land.estimate(np.array(plots), Design(cluster=np.repeat(np.arange(clumps), size)), seed)


DRAWS = {"random": at_random, "clumped purposive": in_clumps}


def synthetic_land(seed, nugget, range_m=None, stands=None, block=None, side=120):
    """The residual grows with the height. Beside a nugget it has an exponential correlation, or a
    heavy-tailed effect of each of so many `stands`, which are the units unless there are blocks.
    """
    random, steps = np.random.default_rng([seed, 1]), np.arange(2 * side)
    steps = np.minimum(steps, 2 * side - steps) * PIXEL_M
    rows, columns = np.divmod(np.arange(side**2), side)

    def field(range_m):
        spectrum = rfft2(np.exp(-np.hypot(steps, steps[:, None]) / range_m)).real.clip(0)
        noise = random.normal(size=(2 * side, 2 * side))
        return irfft2(np.sqrt(spectrum) * rfft2(noise))[:side, :side].ravel()

    features, stand = np.column_stack([field(one) for one in (60, 200, 600)]), None
    if stands:
        stand = KDTree(random.uniform(0, side, (stands, 2))).query(np.c_[rows, columns])[1]
        features[:, 0] = random.normal(size=stands)[stand] + features[:, 0] / 4
    shared = random.standard_t(6, stands)[stand] / 1.5**0.5 if stands else field(range_m)
    signal = 30 + 8 * np.tanh(features[:, 0]) + 3 * features[:, 1] + 2 * features[:, 2]
    noise = np.sqrt(1 - nugget) * shared + np.sqrt(nugget) * random.normal(size=side**2)
    truth = signal * (1 + noise / 7)
    return Land.of(features, truth, rows, columns, block, stand)


SYNTHETIC = {
    "no correlation": {"nugget": 1.0, "range_m": 30, "block": 10},
    "range 60 m, nugget 30 %": {"nugget": 0.3, "range_m": 60, "block": 5},
    "range 200 m, nugget 30 %": {"nugget": 0.3, "range_m": 200, "block": 10},
    "range 800 m, nugget 50 %": {"nugget": 0.5, "range_m": 800, "block": 10},
    "stands of 5 ha, nugget 50 %": {"nugget": 0.5, "stands": 260},
    "stands of 25 ha, nugget 75 %": {"nugget": 0.75, "stands": 52},
    "blocks across stands of 25 ha, nugget 75 %": {"nugget": 0.75, "stands": 52, "block": 20},
}


def check_lidar(folder, samples):
    pixels = lidar_pixels(folder)
    truth = pixels.pop("target").to_numpy()
    given = pixels.to_numpy(), truth, *pixels.index.to_frame().to_numpy().T
    whole, cuts = Land.of(*given), [Land.of(*given, block) for block in (3, 5, 10)]
    tables = [at_random(whole, seed) for seed in range(samples)]
    found = pd.concat(tables)
    print(f"Lidar, {len(whole.truth)} pixels, {samples} random samples of 100:")
    report("random", tables)
    stated = (found["field_mean_se"] ** 2).mean() / (found["mean_se"] ** 2).mean()
    actual = found["field_mean"].var() / ((found["mean"] - found["truth"]) ** 2).mean()
    print(f"  field-only variance over ours: {stated:.2f} stated, {actual:.2f} actual")
    print(f"Lidar, blocks without plots, {samples // 20} samples:")
    for name, draw in DRAWS.items():
        tables = [draw(land, seed) for land in cuts for seed in range(samples // 20)]
        report(name, tables, "plots == 0")


def check_synthetic(samples):
    for title, options in SYNTHETIC.items():
        lands = [synthetic_land(seed, **options) for seed in range(samples)]
        print(f"Synthetic, {title}, {samples} lands:")
        for name, draw in (DRAWS | {"grid": on_a_grid}).items():
            report(name, [draw(land, seed) for seed, land in enumerate(lands)])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--samples", type=int, default=2000)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        check_lidar(arguments.folder, arguments.samples)
        check_synthetic(arguments.samples // 40)


if __name__ == "__main__":
    main()
