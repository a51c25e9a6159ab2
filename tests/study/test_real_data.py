import json

import numpy as np
import pandas as pd
import pytest

import gee_forest as gf
from tests.makers import QUICK_MODEL, values_at

XY = 'x = "x"\ny = "y"\ncrs = "EPSG:5070"'


def bartlett(data, folder, location, more=""):
    source = (data / "bartlett_biomass").as_posix()
    (folder / "study.toml").write_text(
        f'[plots]\npath = "{source}/plots.csv"\ntarget = "conifer_fraction"\nid = "plot_id"\n'
        f'{location}\n[[rasters]]\npath = "{source}/predictors_30m.tif"\n{more}'
    )
    return gf.Study.load(folder), pd.read_csv(f"{source}/plots.csv")


@pytest.mark.parametrize(("location", "matches"), [(XY, 437), ("", 436)])
def test_bartlett_samples_are_the_authors_own(data, tmp_path, location, matches):
    study, plots = bartlett(data, tmp_path, location)
    study.sample()
    bands = pd.read_csv(study.results / "samples.csv").iloc[:, 2:-1]
    assert bands.shape == (437, 11)
    assert (bands == plots[bands.columns]).all(axis=1).sum() == matches


def test_bartlett_is_accurate_and_its_map_is_its_model(data, tmp_path):
    study, plots = bartlett(data, tmp_path, XY, '[design]\nkind = "random"')
    study.run()
    assert json.loads((study.results / "validation.json").read_text())["r2"] >= 0.60
    expected = gf.load_model(study.results / "model.gfm").predict(plots).astype("float32")
    np.testing.assert_array_equal(values_at(study.results / "map.tif", plots.x, plots.y), expected)


def test_lidar_on_another_grid_is_averaged_as_the_data_set_did(data, tmp_path):
    source = (data / "bc_landsat_lidar").as_posix()
    (tmp_path / "study.toml").write_text(
        f'[plots]\npath = "{source}/samples.csv"\ntarget = "cover_pct"\ncrs = 32610\n{QUICK_MODEL}'
        f'[grid]\nlike = "{source}/dem.tif"\n[[rasters]]\npath = "{source}/lidar_p95_20m.tif"\n'
    )
    gf.Study.load(tmp_path).sample()
    found = pd.read_csv(tmp_path / "results/samples.csv").p95
    np.testing.assert_allclose(found, pd.read_csv(f"{source}/samples.csv").p95_m, atol=0.02)
