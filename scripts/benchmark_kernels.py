"""Time the local engine's kernels beside their peers, and check that the results agree.

    python scripts/benchmark_kernels.py                    # every row
    python scripts/benchmark_kernels.py median --cpu-time

Each side gets one core. The peers are GRASS (Debian's grass-core), and bottleneck and
scikit-image from pip; one that is absent is skipped.
"""

import argparse
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from gee_forest.features.neighbourhoods import TEXTURES
from gee_forest.local.kernels.median import mask_into, median
from gee_forest.local.kernels.texture import textures
from gee_forest.local.kernels.windows import window_statistics

LEVELS, SCENES, BANDS, TILE = 32, 24, 4, 512
# Our measure, GRASS's method, its map's suffix, and the factor from its value to ours.
IN_GRASS = (
    ("variance", "var", "Var", 1),
    ("homogeneity", "idm", "IDM", 1),
    ("contrast", "contrast", "Contr", 1),
    ("entropy", "entr", "Entr", np.log(2)),
    ("second_moment", "asm", "ASM", 1),
)
# Timed but not compared: its correlation of a flat window is 0, not 1, and its sum average and
# difference variance stand in for the mean and dissimilarity that it lacks.
ALSO_IN_GRASS = ("corr", "sa", "dv")
DECILES = list(range(10, 100, 10))
HEIGHT_STATISTICS = ["max", "mean", "sd", "variance", *(f"p{percent}" for percent in DECILES)]

Timed = tuple[float, Any]


def landscape(side: int, seed: int = 0) -> np.ndarray:
    """A standardised field with patches and fine grain."""
    rng = np.random.default_rng(seed)
    patches = ndimage.gaussian_filter(rng.standard_normal((side, side), np.float32), 4)
    field = patches / patches.std() + 0.3 * rng.standard_normal((side, side), np.float32)
    return field / field.std()


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def best_time(work: Callable[[], Any], options: argparse.Namespace) -> Timed:
    """The best of several runs, which leaves out compiling."""
    clock, seconds = cpu_seconds if options.cpu_time else time.perf_counter, []
    while len(seconds) < 2 or sum(seconds[1:]) < options.seconds:
        start = clock()
        result = work()
        seconds.append(clock() - start)
    return min(seconds), result


def show(job: str, peer: str, theirs: Timed, ours: Timed, tolerance: float) -> None:
    (their_seconds, expected), (our_seconds, found) = theirs, ours
    np.testing.assert_allclose(found, expected, tolerance, tolerance, err_msg=f"{job}, {peer}")
    print(
        f"| {job} | {peer} | {their_seconds:.4f} | {our_seconds:.4f} "
        f"| {their_seconds / our_seconds:.1f}× |",
        flush=True,
    )


def glcm_rows(options: argparse.Namespace) -> None:
    grey = np.clip((landscape(options.side) + 3) / 6 * LEVELS, 0, LEVELS - 1).astype(np.int16)
    has_grass, has_skimage = shutil.which("grass"), find_spec("skimage")
    for name, present in (("GRASS", has_grass), ("scikit-image", has_skimage)):
        if not present:
            print(f"GLCM: {name} is absent, so it is skipped.", file=sys.stderr)
    for size in (3, 5, 9):
        seconds, found = best_time(partial(textures, grey, size, LEVELS, TEXTURES), options)
        if has_skimage:
            check_with_scikit_image(grey, size, found)
        if has_grass:
            shared = found[[TEXTURES.index(name) for name, *_ in IN_GRASS]]
            theirs = time_grass(grey, size, options)
            job = f"GLCM, 8 textures, window {size}, {grey.size:,} pixels"
            show(job, "GRASS r.texture", theirs, (seconds, shared), 1e-3)


def check_with_scikit_image(grey: np.ndarray, size: int, found: np.ndarray) -> None:
    from skimage.feature import graycomatrix, graycoprops

    names = ["ASM" if name == "second_moment" else name for name in TEXTURES]
    for row, col in np.random.default_rng(size).integers(found.shape[1], size=(200, 2)):
        window = grey[row : row + size, col : col + size]
        matrices = graycomatrix(window, [1], np.arange(4) * np.pi / 4, LEVELS, True, True)
        expected = [graycoprops(matrices, name).mean() for name in names]
        np.testing.assert_allclose(found[:, row, col], expected, 1e-6, 1e-6)


def time_grass(grey: np.ndarray, size: int, options: argparse.Namespace) -> Timed:
    """The time of r.texture, which reads and writes its own files, less that of starting GRASS."""
    side, half = len(grey), size // 2
    with TemporaryDirectory() as name:
        run = partial(subprocess.run, cwd=name, check=True, capture_output=True)

        def grass(command: str) -> None:
            run(["grass", "place/PERMANENT", "--exec", *command.split()])

        run(["grass", "-c", "XY", "place", "-e"])
        grey.tofile(Path(name, "grey"))
        extent = f"north={side} south=0 east={side} west=0 rows={side} cols={side}"
        grass(f"r.in.bin input=grey output=grey bytes=2 {extent}")
        start_up, _ = best_time(partial(grass, "g.region raster=grey"), options)
        methods = ",".join([*(method for _, method, *_ in IN_GRASS), *ALSO_IN_GRASS])
        command = f"r.texture input=grey output=t size={size} method={methods} --overwrite"
        seconds, _ = best_time(partial(grass, command), options)
        layers = []
        for _, _, suffix, factor in IN_GRASS:
            grass(f"r.out.bin -f input=t_{suffix} output={suffix} bytes=4")
            layer = np.fromfile(Path(name, suffix), np.float32).reshape(grey.shape)
            layers.append(factor * layer[half:-half, half:-half])
    return seconds - start_up, np.stack(layers)


def median_row(options: argparse.Namespace) -> None:
    if not find_spec("bottleneck"):
        print("Median: bottleneck is absent, so it is skipped.", file=sys.stderr)
        return
    import bottleneck

    rng, ground = np.random.default_rng(0), 3000 + 500 * landscape(options.side).ravel()
    clear = np.stack([landscape(options.side, seed + 1).ravel() < 0.5 for seed in range(SCENES)])
    bands = rng.integers(1, 400, (BANDS, *clear.shape), np.uint16) + ground.astype(np.uint16)
    tiles = [slice(start, start + TILE**2) for start in range(0, len(ground), TILE**2)]

    def theirs(band: np.ndarray, clear: np.ndarray) -> np.ndarray:
        return bottleneck.nanmedian(np.where(clear & (band != 0), band, np.float32("nan")), axis=0)

    def ours(band: np.ndarray, clear: np.ndarray) -> np.ndarray:
        stack = np.empty(band.shape, np.uint16)
        for scene in range(SCENES):
            mask_into(stack[scene], band[scene], clear[scene], 0)
        return median(stack)

    def timed(composite: Callable[..., np.ndarray]) -> Timed:
        seconds, parts = best_time(
            lambda: [composite(band[:, tile], clear[:, tile]) for band in bands for tile in tiles],
            options,
        )
        return seconds, np.concatenate(parts)

    job = f"Masked median, {SCENES} scenes × {BANDS} bands × {len(ground):,} pixels"
    show(job, "bottleneck", timed(theirs), timed(ours), 0)


def windows_rows(options: argparse.Namespace) -> None:
    """Without missing values, which the peers would need extra work to leave out."""
    heights = 20 + 5 * landscape(options.side)
    centres = np.mgrid[6 : options.side - 6 : 5, 6 : options.side - 6 : 5]
    ours = partial(window_statistics, heights, 13, HEIGHT_STATISTICS)
    show(
        f"13 statistics of 13 × 13 cells, {centres[0].size:,} windows",
        "numpy",
        best_time(partial(height_statistics, heights), options),
        best_time(partial(ours, rows=centres[0], cols=centres[1]), options),
        1e-5,
    )
    tile = heights[:TILE, :TILE].astype(np.float64)
    for size in options.sizes:
        for statistic, peers in PEERS.items():
            times = {peer: best_time(partial(work, tile, size), options) for peer, work in peers}
            best = min(times, key=lambda peer: times[peer][0])
            seconds, found = best_time(partial(window_statistics, tile, size, [statistic]), options)
            job = f"Window {statistic}, {size} × {size}, {tile.size:,} pixels"
            show(job, best, times[best], (seconds, found[0]), 1e-8)


def height_statistics(heights: np.ndarray) -> np.ndarray:
    """One sort serves all the percentiles, which is several times faster than np.percentile."""
    windows = sliding_window_view(heights, (13, 13))[::5, ::5]
    cells = np.sort(windows.reshape(*windows.shape[:2], -1))
    below, share = np.divmod(np.array(DECILES) * 168 / 100, 1)
    lower, upper = cells[..., below.astype(int)], cells[..., below.astype(int) + 1]
    variance = cells.var(axis=-1)
    summary = [cells[..., -1], cells.mean(axis=-1), np.sqrt(variance), variance]
    return np.stack([*summary, *np.moveaxis(lower + (upper - lower) * share, -1, 0)])


def filtered(method: Callable[..., np.ndarray], values: np.ndarray, size: int) -> np.ndarray:
    return method(values, size)[size // 2 : -(size // 2), size // 2 : -(size // 2)]


def box_sd(values: np.ndarray, size: int) -> np.ndarray:
    mean = ndimage.uniform_filter(values, size)
    return np.sqrt(ndimage.uniform_filter(values**2, size) - mean**2)


def slid(method: Callable[..., np.ndarray], values: np.ndarray, size: int) -> np.ndarray:
    """Down the columns and then along the rows, which is numpy's fastest way."""
    columns = method(sliding_window_view(values, size, axis=0), axis=-1)
    return method(sliding_window_view(columns.T.copy(), size, axis=0), axis=-1).T


def sorted_median(values: np.ndarray, size: int) -> np.ndarray:
    rows = sliding_window_view(values, (size, size))
    return np.stack([np.sort(row.reshape(len(row), -1))[:, size**2 // 2].copy() for row in rows])


PEERS = {
    "max": [("scipy", partial(filtered, ndimage.maximum_filter)), ("numpy", partial(slid, np.max))],
    "mean": [
        ("scipy", partial(filtered, ndimage.uniform_filter)),
        ("numpy", partial(slid, np.mean)),
    ],
    "sd": [("scipy", partial(filtered, box_sd))],
    "p50": [("scipy", partial(filtered, ndimage.median_filter)), ("numpy", sorted_median)],
}
ROWS = {"glcm": glcm_rows, "median": median_row, "windows": windows_rows}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("rows", nargs="*", default=list(ROWS), help=f"any of {', '.join(ROWS)}; all by default")
    add("--side", type=int, default=1000, help="side of the image, in pixels")
    add("--sizes", type=int, nargs="+", default=[5, 15], help="for single window statistics")
    add("--seconds", type=float, default=0.3, help="how long to repeat each job; the best counts")
    add("--cpu-time", action="store_true", help="in place of wall time, on a busy machine")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"unknown rows: {', '.join(sorted(unknown))}")
    print("Synthetic data, one core\n")
    print("| Job | Peer | Peer (s) | gee-forest (s) | Speed-up |\n|---|---|--:|--:|--:|")
    for row in options.rows:
        ROWS[row](options)


if __name__ == "__main__":
    main()
