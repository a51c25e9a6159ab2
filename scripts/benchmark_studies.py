"""Whole studies through the command, from plot file to report, beside `plain_study.py`.

Usage: python scripts/benchmark_studies.py [SIZE ...] [--models rf auto]

Each size runs twice: with the same forest on both sides, and with the default model beside a
script that blends the same kinds of model.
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
# Each one's settings in the study file, and arguments of the script.
MODELS = {"rf": (FOREST, []), "auto": ("", ["blend"])}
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


def compare(folder: Path, size: dict[str, int], model: str) -> None:
    settings, arguments = MODELS[model]
    repeats = SHORT_REPEATS if size in (SIZES["small"], USUAL) else 1
    plain = min(measure(SCRIPT, folder, *arguments) for _ in range(repeats))
    expected = json.loads(plain.output)
    ours, rmse, whole = run_study(folder, settings, repeats)
    if abs(whole["mean"] - expected["mean"]) > whole["mean_se"]:
        sys.exit(f"The means differ: {whole['mean']} and the script's {expected['mean']}.")
    cells = [
        f"{size['plots']:,} × {size['bands']} × {size['side'] ** 2 / 1e6:.3g}",
        model,
        f"{plain} ({expected['uncertainty_seconds']:.1f} s)",
        ours,
        f"{plain.seconds / ours.seconds:.1f}",
        f"{expected['rmse']:.1f} / {rmse:.1f}",
    ]
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=list(SIZES), help=f"of {', '.join(SIZES)}")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(
        "| Plots × features × million pixels | Model | Script (of which uncertainty) | gee_forest "
        "| Ratio | RMSE |\n|---|---|--:|--:|--:|--:|"
    )
    with tempfile.TemporaryDirectory() as name:
        # Compile, or fill the disk's cache.
        write_inputs(Path(name), **SIZES["small"])
        for model in options.models:
            run_study(Path(name), MODELS[model][0])
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as name:
            write_inputs(Path(name), **SIZES[size], seed=options.seed)
            for model in options.models:
                compare(Path(name), SIZES[size], model)


if __name__ == "__main__":
    main()
