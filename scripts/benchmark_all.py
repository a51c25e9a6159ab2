"""Every benchmark of speed beside its peer, one after another. Leave the machine to it.

Usage: python scripts/benchmark_all.py [NAME ...] [--pymc PYTHON] [--pdal PROGRAM] [--data FOLDER]

It needs the extra `benchmarks`, and GRASS on the PATH for the textures' peer.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the benchmarks to run; all by default")
    parser.add_argument("--pymc", help="a Python with pymc and nutpie, the Bayesian model's peer")
    parser.add_argument("--pdal", help="the peer for canopy height")
    parser.add_argument("--data", help="the folder of public data sets, for accuracy")
    options = parser.parse_args()

    def passed_on(name: str) -> list[str]:
        return [f"--{name}", value] if (value := getattr(options, name)) else []

    benchmarks = {
        "studies": [],
        "trees": ["--repeats", "2"],
        "kernels": [],
        "models": [],
        "bayes": passed_on("pymc"),
        "selection": [],
        "translation": [],
        "auto": passed_on("data"),
        "classes": ["mapping", "fitting"],
        "composites": [],
        "sampling": [],
        "chm": passed_on("pdal"),
        "download": [],
        "mapping": [],
        "estimates": [],
    }
    if unknown := set(options.names) - set(benchmarks):
        parser.error(f"{', '.join(sorted(unknown))}: choose from {', '.join(benchmarks)}")
    failed = []
    for name in options.names or benchmarks:
        print(f"\n## {name}\n", flush=True)
        script, started = Path(__file__).with_name(f"benchmark_{name}.py"), time.perf_counter()
        if subprocess.run([sys.executable, script, *benchmarks[name]]).returncode:
            failed.append(name)
        print(f"\n({time.perf_counter() - started:.0f} s)", flush=True)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
