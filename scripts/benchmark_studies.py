"""Whole studies through the command, from plot file to report, beside `plain_study.py`.

Usage: python scripts/benchmark_studies.py [SIZE ...]

The script and the column `rf` fit the same forest. The default model does more, and errs less;
at the usual size it is also set beside a script that blends the same kinds of model.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd
from harness import FOREST, STUDY, Measured, measure, write_inputs

SCRIPT = Path(__file__).with_name("plain_study.py")
SHORT_REPEATS = 3
USUAL = {"side": 2000, "bands": 12, "plots": 300, "units": 200}
SIZES = {
    "small": USUAL | {"side": 500, "plots": 100, "units": 20},
    "usual": USUAL,
    "plots": USUAL | {"plots": 3000},
    "features": USUAL | {"bands": 120},
    "pixels": USUAL | {"side": 6325, "units": 2000},
}


def run_study(folder: Path, model: str, repeats: int = 1) -> tuple[Measured, float, pd.Series]:
    """The quickest run, its held-out RMSE, and its estimate of the whole."""
    (folder / "study.toml").write_text(STUDY + model)
    results, runs = folder / "results", []
    for _ in range(repeats):
        shutil.rmtree(results, ignore_errors=True)
        runs.append(measure("-m", "gee_forest", "run", folder))
    rmse = json.loads((results / "validation.json").read_text())["rmse"]
    return min(runs), rmse, pd.read_csv(results / "estimates.csv").iloc[0]


def compare(folder: Path, size: dict[str, int], seed: int) -> None:
    write_inputs(folder, **size, seed=seed)
    repeats = SHORT_REPEATS if size in (SIZES["small"], USUAL) else 1
    plain = min(measure(SCRIPT, folder) for _ in range(repeats))
    expected = json.loads(plain.output)
    forest, forest_rmse, whole = run_study(folder, FOREST, repeats)
    if abs(whole["mean"] - expected["mean"]) > whole["mean_se"]:
        sys.exit(f"The means differ: {whole['mean']} and the script's {expected['mean']}.")
    default, default_rmse, _ = run_study(folder, "", repeats)
    cells = [
        f"{size['plots']:,} × {size['bands']} × {size['side'] ** 2 / 1e6:.3g}",
        f"{plain} ({expected['uncertainty_seconds']:.1f} s)",
        forest,
        f"{plain.seconds / forest.seconds:.1f}",
        default,
        f"{plain.seconds / default.seconds:.1f}",
        f"{expected['rmse']:.1f} / {forest_rmse:.1f} / {default_rmse:.1f}",
    ]
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
    if size == USUAL:
        blend = measure(SCRIPT, folder, "blend")
        ratio, rmse = blend.seconds / default.seconds, json.loads(blend.output)["rmse"]
        print(f"| The same, blended | {blend} | | | {default} | {ratio:.1f} | {rmse:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=list(SIZES), help=f"of {', '.join(SIZES)}")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(
        "| Plots × features × million pixels | Script (of which uncertainty) | `rf` | Ratio "
        "| Default | Ratio | RMSE |\n|---|--:|--:|--:|--:|--:|--:|"
    )
    with tempfile.TemporaryDirectory() as name:
        # Compile, or fill the disk's cache.
        write_inputs(Path(name), **SIZES["small"])
        for model in (FOREST, ""):
            run_study(Path(name), model)
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as name:
            compare(Path(name), SIZES[size], options.seed)


if __name__ == "__main__":
    main()
