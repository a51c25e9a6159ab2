"""Split exports from any script, which come without a manifest."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import rasterio
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression

import gee_forest as gf
from gee_forest.cog import class_names
from gee_forest.earthengine.connection import Connection
from gee_forest.grid import Tile
from gee_forest.local.raster import Raster
from gee_forest.mapping.mosaic import write_mosaic
from tests.makers import make_grid, read_raster, write_raster


def write_pieces(folder, values, side=8, name="county", west=500_000, names=("a", "b")):
    folder.mkdir(exist_ok=True)
    grid, paths = make_grid(values.shape[1:], west=west), {}
    for row in range(0, grid.height, side):
        for col in range(0, grid.width, side):
            part = values[:, row : row + side, col : col + side]
            path = folder / f"{name}-{row:010d}-{col:010d}.tif"
            place = grid.crop(Tile(row, col, *part.shape[1:]))
            paths[row, col] = write_raster(path, part, place, names=names)
    return paths


@pytest.fixture
def values():
    return np.random.default_rng(0).integers(1, 100, (2, 20, 13)).astype("int16")


@pytest.fixture(scope="module")
def model():
    table = pd.DataFrame({"a": [0.0, 100, 0], "b": [0.0, 0, 100]})
    return gf.freeze(LinearRegression().fit(table, table.a + 2 * table.b))


@pytest.mark.parametrize("form", ["folder", "prefix", "files", "bucket", "bucket prefix"])
def test_pieces_make_one_seamless_map(tmp_path, values, model, form, earth_engine):
    paths = write_pieces(tmp_path / "in & <out>", values).values()
    earth_engine.buckets["test-bucket"] |= {f"out/{p.name}": p.read_bytes() for p in paths}
    inputs = {
        "folder": tmp_path / "in & <out>",
        "prefix": tmp_path / "in & <out>" / "county",
        "files": list(paths),
        "bucket": "gs://test-bucket/out",
        "bucket prefix": "gs://test-bucket/out/cou",
    }
    connection = Connection(earth_engine.project, url=earth_engine.url)
    gf.predict(model, inputs[form], tmp_path / "map.tif", connection=connection)
    np.testing.assert_allclose(read_raster(tmp_path / "map.tif"), values[0] + 2 * values[1], 1e-6)
    assert Raster(tmp_path / "map.tif").grid == make_grid((20, 13))
    assert not list(tmp_path.glob(".*"))


@given(st.integers(2, 14), st.integers(2, 14), st.data())
def test_any_missing_piece_is_named(tmp_path_factory, height, width, data):
    assume(height % 4 and width % 4 and max(height, width) > 4)
    folder, values = tmp_path_factory.mktemp("pieces"), np.ones((2, height, width), "float32")
    paths = list(write_pieces(folder, values, side=4).values())
    assert Raster(write_mosaic("county", paths, None, folder)).grid == make_grid((height, width))
    lost = data.draw(st.sampled_from(paths))
    with pytest.raises(gf.InputError, match=f"lacks {lost.name}\\. "):
        write_mosaic("county", [path for path in paths if path != lost], None, folder)


@pytest.mark.parametrize(
    "lost", [[(16, 0), (16, 8)], [(0, 8), (8, 8), (16, 8)], [(0, 0), (0, 8)], [(8, 0), (8, 8)]]
)
def test_a_missing_row_or_column_is_named(tmp_path, values, model, lost):
    paths = write_pieces(tmp_path / "in", values)
    for corner in lost:
        paths[corner].unlink()
    with pytest.raises(gf.InputError, match=", ".join(paths[corner].name for corner in lost)):
        gf.predict(model, tmp_path / "in", tmp_path / "map.tif")


@pytest.mark.parametrize("shape", [(13, 11), (16, 16)])
@pytest.mark.parametrize("lost", [(0, 0), (8, 8)])
def test_a_county_in_four_pieces_is_seamless_and_a_gap_is_named(tmp_path, model, shape, lost):
    values = np.random.default_rng(0).uniform(1, 100, (2, *shape)).astype("float32")
    paths = write_pieces(tmp_path / "in", values)
    gf.predict(model, tmp_path / "in", tmp_path / "map.tif")
    np.testing.assert_allclose(read_raster(tmp_path / "map.tif"), values[0] + 2 * values[1], 1e-5)
    paths[lost].unlink()
    with pytest.raises(gf.InputError, match=f"lacks {paths[lost].name}\\. "):
        gf.predict(model, tmp_path / "in", tmp_path / "other.tif")
    assert len(paths) == 4 and not (tmp_path / "other.tif").exists()


def test_an_allowed_gap_is_empty_and_not_zero(tmp_path, values, model):
    write_pieces(tmp_path / "in", values)[0, 0].unlink()
    counts = gf.predict(model, tmp_path / "in", tmp_path / "map.tif", allow_gaps=True)
    assert counts.mapped == 20 * 13 - 64
    assert np.isnan(read_raster(tmp_path / "map.tif")[:8, :8]).all()


def test_two_exports_are_never_mixed(tmp_path, values, model):
    folder, output = tmp_path / "in", tmp_path / "map.tif"
    write_pieces(folder, values)
    write_pieces(folder, 0 * values, name="county2")
    with pytest.raises(gf.InputError, match="several exports or rasters: county, county2"):
        gf.predict(model, folder, output)
    gf.predict(model, folder / "county", output)
    assert read_raster(output).min() > 0


@pytest.mark.parametrize("change", [{"west": 500_010}, {"names": ("b", "a")}, {"side": 4}])
def test_pieces_left_from_an_earlier_export_are_noticed(tmp_path, values, model, change):
    write_pieces(tmp_path / "in", values)
    write_pieces(tmp_path / "in", values[:, :8, :8], **change)
    with pytest.raises(gf.InputError, match="two exports"):
        gf.predict(model, tmp_path / "in", tmp_path / "map.tif")


def test_classes_come_as_labels_and_as_a_class_map(tmp_path, values):
    table = pd.DataFrame(values.reshape(2, -1).T, columns=["a", "b"])
    labels = np.where(table.a > table.b, "pine", "oak")
    forest = RandomForestClassifier(5, random_state=0).fit(table[:50], labels[:50])
    write_pieces(tmp_path / "in", values)
    gf.predict(gf.freeze(forest), tmp_path / "in", tmp_path / "map.tif")
    codes = pd.Series(forest.predict(table)).map(class_names(tmp_path / "map.tif"))
    np.testing.assert_array_equal(read_raster(tmp_path / "map.tif").ravel(), codes)
    assert (tmp_path / "map.tif.aux.xml").exists()

    table.mask(table.index.to_series() == 0, axis=0).assign(n=1).to_csv(tmp_path / "t.csv")
    counts = gf.predict(gf.freeze(forest), tmp_path / "t.csv", tmp_path / "out.csv")
    found = pd.read_csv(tmp_path / "out.csv")
    assert counts.mapped == 259 and found.loc[0, ["prediction", "probability"]].isna().all()
    assert found.prediction[1:].tolist() == forest.predict(table)[1:].tolist()
    np.testing.assert_allclose(found.probability[1:], forest.predict_proba(table).max(axis=1)[1:])


def test_a_class_raster_with_other_codes_is_refused(tmp_path, values, model):
    path = write_raster(tmp_path / "in.tif", values % 2 + 1, names=["a", "b"])
    with rasterio.open(path, "r+") as dataset:
        dataset.update_tags(2, CLASS_1="oak", CLASS_2="pine")
    gf.predict(replace(model, categories={"b": {"oak": 1, "pine": 2}}), path, tmp_path / "map.tif")
    swapped = replace(model, categories={"b": {"pine": 1, "oak": 2}})
    with pytest.raises(gf.InputError, match="the value 1 for 'oak'"):
        gf.predict(swapped, path, tmp_path / "map.tif")
