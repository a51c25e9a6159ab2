import json

import numpy as np
import pandas as pd
import pytest
import rasterio
from sklearn.metrics import r2_score

import gee_forest as gf
from tests.makers import make_grid, read_raster, require_cloud_optimised, write_raster

LINEAR = '[model]\nname = "mlr"\nselection = "none"\n'


def scores(folder):
    return json.loads((folder / "results" / "validation.json").read_text(encoding="utf-8"))


def uncertainty(small):
    with rasterio.open(small.results / "uncertainty.tif") as raster:
        assert raster.descriptions == ("lower", "upper", "dissimilarity", "applicable")
        require_cloud_optimised(raster.name)
        return raster.read()


def test_the_uncertainty_map_is_the_models_whatever_the_tiles(small):
    small.bands[0, :5] = np.nan
    small.bands[0, 5:15][~np.isin(np.arange(5, 15), small.rows)] = 80
    write_raster(small.folder / "bands.tif", small.bands, names=["height", "cover"])
    run = gf.Study.load(small.write(LINEAR)).map()
    bands, model = uncertainty(small), gf.load_model(small.results / "model.gfm")
    pixels = {"height": small.bands[0].ravel(), "cover": small.bands[1].ravel()}
    expected = model.uncertainty.table(model, pixels).to_numpy("float32").T.reshape(5, 60, 60)
    np.testing.assert_array_equal([read_raster(small.results / "map.tif"), *bands], expected)
    assert np.isnan(bands[:, :5]).all() and not bands[3][small.bands[0] == 80].any()
    assert run.facts["map"]["outside"] == (bands[3] == 0).sum() > 0

    gf.Study.load(small.write(LINEAR + "[output]\ntile_size = 17")).map()
    np.testing.assert_array_equal(uncertainty(small), bands)


@pytest.mark.parametrize("off", ["uncertainty = false", 'method = "hold-out"'])
def test_an_outdated_uncertainty_map_does_not_stay(small, off):
    gf.Study.load(small.write(LINEAR)).map()
    run = gf.Study.load(small.write(f"{LINEAR}[validation]\n{off}")).run()
    assert not (small.results / "uncertainty.tif").exists()
    assert gf.load_model(small.results / "model.gfm").uncertainty is None
    assert ("8 held-out plots are too few" in repr(run)) == ("hold-out" in off)


@pytest.mark.parametrize("cut_by", [None, "mask", "nodata"])
def test_folds_are_matched_to_the_land_that_is_mapped(small, cut_by):
    rows, cols = np.mgrid[1:16:2, 1:16:3].reshape(2, -1)
    small.plots["x"], small.plots["y"] = make_grid().to_world(rows + 0.5, cols + 0.5)
    corner = np.indices((60, 60)).max(axis=0) < 16
    write_raster(small.folder / "mask.tif", corner.astype("uint8"))
    if cut_by == "nodata":
        write_raster(small.folder / "bands.tif", np.where(corner, small.bands, np.nan))
    mask = '[region]\nmask = "mask.tif"' if cut_by == "mask" else ""
    run = gf.Study.load(small.write(LINEAR + mask)).fit()
    assert ("kNNDM" in scores(small.folder)["method"]) == (cut_by is None)
    assert ("validation could test only" in repr(run)) == (cut_by is None)


def test_a_comparison_with_breakdowns_agrees_with_its_predictions(small):
    small.plots["type"] = ["<i>pine", "=oak"] * 20
    small.plots.loc[3, ["plot", "volume"]] = "<script>", 900
    study = small.write(
        '[model]\nname = ["mlr", "ridge"]\nselection = "none"\n'
        '[model.feature_sets]\n"<b>tall" = "h*"\nother = ["cover"]\n'
        '[validation]\nby = "type"\nranges = [200]\nselect_first = true\ndrop_outliers = true'
    )
    gf.Study.load(study).run()
    found, table = scores(small.folder), pd.read_csv(small.results / "predictions.csv")
    errors = table.prediction - table.observed
    assert found["r2"] == pytest.approx(r2_score(table.observed, table.prediction))
    assert found["by"]["type"]["=oak"]["bias"] == pytest.approx(errors[1::2].mean())
    assert found["ranges"][1]["bias"] == pytest.approx(errors[table.observed >= 200].mean())
    assert len(found["comparison"]) == 4 and found["model"]["feature_set"] == "<b>tall"
    assert table.outlier[3] and table.dropped[3] and found["n"] == 40

    page = (small.results / "report.html").read_text(encoding="utf-8")
    assert not any(tag in page for tag in ("<script", "<b>", "<i>"))
    for text in ("&lt;script&gt;", "&lt;b&gt;tall", "&lt;i&gt;pine", "optimistic", "Comparison"):
        assert text in page
    assert page.count("<img") == 4


@pytest.mark.parametrize(
    ("design", "low", "high"),
    [('cluster = "Cluster"', 0.5, 0.7), ("", 0.5, 0.77), ('kind = "random"', 0.8, 0.9)],
)
def test_marburg_is_scored_as_its_design_says(data, tmp_path, design, low, high):
    (tmp_path / "study.toml").write_text(
        f'[plots]\npath = "{(data / "marburg_lai/pixels.csv").as_posix()}"\ntarget = "LAI"\n'
        'predictors = ["B*"]\ncrs = 32632\n[model]\nname = "rf"\nselection = "none"\n'
        f"parameters = {{ n_estimators = 40 }}\n[design]\n{design}"
    )
    gf.Study.load(tmp_path).fit()
    assert low < scores(tmp_path)["r2"] < high
