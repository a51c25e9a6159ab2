import subprocess
import sys

import numpy as np
import pytest
import rasterio

from gee_forest.cog import cog_writer
from gee_forest.grid import Grid
from tests.makers import require_cloud_optimised

# The disk fills while the tiles are written, or while the file is finished.
WRITE = """
import resource, sys, numpy as np, rasterio, rasterio.shutil
from pathlib import Path
from gee_forest.cog import cog_writer
from gee_forest.errors import GeeForestError
from gee_forest.grid import Grid

def fill_at(kilobytes):
    resource.setrlimit(resource.RLIMIT_FSIZE, (kilobytes * 1000, resource.RLIM_INFINITY))

def copy(*paths, copy=rasterio.shutil.copy, **options):
    fill_at(kilobytes)
    copy(*paths, **options)

rasterio.shutil.copy, is_late = copy, sys.argv[2] == "finishing"
grid = Grid("EPSG:32650", rasterio.Affine(10, 0, 500_000, 0, -10, 3_000_000), 512, 1024)
values = np.random.default_rng(0).integers(0, 2**30, (2, 512, 1024), "int32").view("float32")
for kilobytes in (9000, *range(1000, 6500, 110)):
    fill_at(9000 if is_late else kilobytes)
    path = Path(sys.argv[1]) / f"{kilobytes}.tif"
    try:
        with cog_writer(path, grid, bands=dict.fromkeys("ab"), title="", command="map") as write:
            write(grid.whole, values)
    except GeeForestError:
        assert not path.exists()
        print("absent")
    else:
        assert (rasterio.open(path).read() == values).all()
        assert not np.isnan(rasterio.open(path, overview_level=0).read()).any()
        print("whole")
"""


@pytest.mark.parametrize("when", ["writing", "finishing"])
def test_a_file_that_does_not_fit_on_the_disk_is_whole_or_absent(tmp_path, when):
    pytest.importorskip("resource")
    command = [sys.executable, "-c", WRITE, tmp_path, when]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-999:]
    assert set(result.stdout.split()) == {"whole", "absent"}
    assert all(path.suffix == ".tif" and path.name[0] != "." for path in tmp_path.iterdir())


@pytest.mark.parametrize("bands", ["a", "abc"])
@pytest.mark.parametrize(
    ("shape", "factors"), [((1, 1), []), ((512, 9), []), ((40, 513), [2]), ((1100, 600), [2, 4])]
)
def test_the_layout_is_cloud_optimised(tmp_path, bands, shape, factors):
    grid = Grid("EPSG:32650", rasterio.Affine(10, 0, 500_000, 0, -10, 3_000_000), *shape)
    path = tmp_path / "map.tif"
    with cog_writer(path, grid, bands=dict.fromkeys(bands), title="", command="map") as write:
        write(grid.whole, np.ones((len(bands), *shape), np.float32))
    require_cloud_optimised(path)
    with rasterio.open(path) as dataset:
        assert dataset.overviews(1) == factors
        assert (dataset.read(out_shape=(1, 1)) == 1).all()
