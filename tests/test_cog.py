import subprocess
import sys

import pytest

resource = pytest.importorskip("resource")

# Noise does not compress, so the finished file is larger than the plain one of 4.2 MB.
WRITE = """
import resource, sys, numpy as np, rasterio
from pathlib import Path
from gee_forest.cog import cog_writer
from gee_forest.errors import GeeForestError
from gee_forest.grid import Grid

grid = Grid("EPSG:32650", rasterio.Affine(10, 0, 500_000, 0, -10, 3_000_000), 1024, 1024)
values = np.random.default_rng(0).integers(0, 2**30, (1, 1024, 1024), "int32").view("float32")
for kilobytes in (9000, *range(1000, 5400, 110)):
    resource.setrlimit(resource.RLIMIT_FSIZE, (kilobytes * 1000, resource.RLIM_INFINITY))
    path = Path(sys.argv[1]) / f"{kilobytes}.tif"
    try:
        with cog_writer(path, grid, bands={"a": None}, title="", command="map") as write:
            write(grid.whole, values)
    except GeeForestError:
        assert not path.exists()
        print("absent")
    else:
        assert (rasterio.open(path).read() == values).all()
        print("whole")
"""


def test_a_file_that_does_not_fit_on_the_disk_is_whole_or_absent(tmp_path):
    result = subprocess.run([sys.executable, "-c", WRITE, tmp_path], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-999:]
    assert set(result.stdout.split()) == {"whole", "absent"}
    assert all(path.suffix == ".tif" and path.name[0] != "." for path in tmp_path.iterdir())
