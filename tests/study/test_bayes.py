import json

import numpy as np
import pandas as pd
import pytest
import rasterio
from shapely import box

import gee_forest as gf
from tests.makers import NORTH, UTM, WEST, centres, make_grid, write_layer, write_raster

STUDY = f"""
[plots]
path = "plots.csv"
target = "volume"
unit = "m3/ha"
x = "x"
y = "y"
crs = "{UTM}"

[[rasters]]
path = "height.tif"

[[polygons]]
path = "stands.gpkg"
fields = ["forest"]

[terrain]
dem = "dem.tif"
features = ["aspect_class"]

[model]
name = "bayes"
parameters = {{ terms = ["height"], varying = ["height"] }}

[validation]
method = "leave-one-out"

[output]
tile_size = 32
"""
NOISE = 12


def write_study(folder):
    """A hill with strips of pine, oak, fir, larch and no forest. Larch has no plot."""
    random, (x, y) = np.random.default_rng(0), centres(make_grid())
    height = random.uniform(8, 30, (60, 60)).astype("float32")
    write_raster(folder / "height.tif", height)
    write_raster(folder / "dem.tif", 900 - 0.4 * np.hypot(x - x.mean(), y - y.mean()))
    edges = WEST + np.array([0, 160, 320, 480, 540])
    strips = box(edges[:-1], NORTH - 600, edges[1:], NORTH)
    write_layer(folder / "stands.gpkg", strips, forest=["pine", "oak", "fir", "larch"])
    slope = np.repeat([6, 10, 14, 10, 0], [16, 16, 16, 6, 6])
    volume = 20 + slope * height + random.normal(0, NOISE, height.shape)
    at = random.integers(1, 59, 71), random.integers(1, 48, 71)
    pd.DataFrame({"x": x[at], "y": y[at], "volume": volume[at]}).drop_duplicates().to_csv(
        folder / "plots.csv", index=False
    )
    (folder / "study.toml").write_text(STUDY)
    return volume


def test_a_study_maps_by_forest_type_and_aspect_with_posterior_intervals(tmp_path):
    truth = write_study(tmp_path)
    gf.Study.load(tmp_path).run()
    results = tmp_path / "results"
    found = json.loads((results / "validation.json").read_text())
    assert found["rmse"] == pytest.approx(NOISE, rel=0.25)
    assert set(found["by"]["forest"]) == {"pine", "oak", "fir"}
    assert set(found["by"]["aspect_class"]) == {"sunny", "semi-sunny", "semi-shady", "shady"}
    held_out = pd.read_csv(results / "predictions.csv")
    covered = held_out.eval("lower <= observed <= upper").mean()
    assert found["uncertainty"]["covered"] == pytest.approx(covered)
    assert 0.8 < covered < 0.98

    with (
        rasterio.open(results / "map.tif") as one,
        rasterio.open(results / "uncertainty.tif") as two,
    ):
        mapped, (lower, upper, _, applicable) = one.read(1, masked=True), two.read(masked=True)
    sampled, larch = np.s_[1:-1, 1:48], np.s_[1:-1, 48:54]
    assert mapped[:, 54:].mask.all() and mapped[1:-1, 1:54].count() == 58 * 53
    assert ((lower <= truth) & (truth <= upper))[sampled].mean() == pytest.approx(0.9, abs=0.06)
    assert (upper - lower)[larch].min() > 2 * (upper - lower)[sampled].max()
    assert not applicable[larch].any()

    # The saved model gives the same from a table of labels as the map does from its layers.
    model, plots = gf.load_model(results / "model.gfm"), pd.read_csv(tmp_path / "plots.csv")
    table = model.uncertainty.table(model, pd.read_csv(results / "samples.csv"))
    at = ((NORTH - plots.y) // 10).astype(int), ((plots.x - WEST) // 10).astype(int)
    for name, band in {"prediction": mapped, "lower": lower, "upper": upper}.items():
        np.testing.assert_array_equal(band[at], table[name].astype("float32"))

    page = (results / "report.html").read_text(encoding="utf-8")
    for words in ('alt="Group effects of forest"', "Sampler diagnostics", "posterior predictive"):
        assert words in page
