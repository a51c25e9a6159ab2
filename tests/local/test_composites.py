import tracemalloc
import warnings

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from rasterio.enums import Resampling
from rasterio.warp import reproject

from gee_forest.errors import InputError
from gee_forest.features.expression import Constant, apply
from gee_forest.features.sharpening import Cells
from gee_forest.features.sources import Composite, Folder, RasterBand, SceneBand, Scenes
from gee_forest.grid import Tile
from gee_forest.local import composites
from gee_forest.local.arithmetic import OPERATIONS, Program, evaluate
from gee_forest.local.engine import LocalEngine
from gee_forest.local.files import Files
from tests.makers import NORTH, WEST, feature_images, inputs_of, make_grid, write_raster


def imagery(folder, start, end, more="", sensor="sentinel-2"):
    period = f"start = {start}\nend = {end}"
    return f'[[imagery]]\nsensor = "{sensor}"\nfolder = "{folder}"\n{period}\n{more}\n'


def read(path):
    with rasterio.open(path) as dataset:
        return dict(zip(dataset.descriptions, dataset.read().astype(float), strict=True))


def clear_median(scenes, band):
    layers = [
        np.where(np.isin(one["SCL"], [4, 5, 6]) & (one[band] > 0), one[band], np.nan)
        for one in scenes
    ]
    with warnings.catch_warnings(action="ignore"):
        return np.nanmedian(layers, axis=0) * 0.0001


@pytest.mark.parametrize("stack_bytes", [1 << 30, 4000])
def test_scenes_of_both_baselines_meet_in_one_median(tmp_path, monkeypatch, stack_bytes):
    monkeypatch.setattr(composites, "MAX_STACK_BYTES", stack_bytes)
    random, scenes = np.random.default_rng(0), []
    (tmp_path / "s2").mkdir()
    for day, added in enumerate([0, 1000, 1000, 0, 1000], 1):
        scenes.append(
            {"B8": random.integers(1, 5000, (20, 20)), "SCL": random.choice([4, 9], (20, 20))}
        )
        stored = np.uint16([scenes[-1]["B8"] + added, scenes[-1]["SCL"]])
        tags = {"scales": [1e-4, 1], "offsets": [-added / 1e4, 0]}
        write_raster(tmp_path / f"s2/S2_2022060{day}.tif", stored, names=["B8", "SCL"], **tags)
    found = feature_images(
        inputs_of(tmp_path, imagery("s2", "2022-06-01", "2022-06-04", "count = true"))
    )
    assert list(found) == ["B8", "clear_count"]
    np.testing.assert_allclose(found["B8"], clear_median(scenes[:4], "B8"), rtol=1e-6)
    np.testing.assert_array_equal(found["clear_count"], sum(one["SCL"] == 4 for one in scenes[:4]))


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
@pytest.mark.parametrize("piece_pixels", [1 << 15, 1])
def test_an_overpass_counts_once_where_its_tiles_overlap(
    tmp_path, monkeypatch, dtype, piece_pixels
):
    monkeypatch.setattr(composites, "PIECE_PIXELS", piece_pixels)

    def write(name, first_column, values, classes):
        stored = np.array([[values] * 2, [classes] * 2], dtype)
        grid = make_grid(stored.shape[1:], west=WEST + 10 * first_column)
        write_raster(tmp_path / f"S2_{name}.tif", stored, grid, names=["B8", "SCL"])

    # In the overlap, each tile is the darker once and under cloud once.
    write("T50RPP_20220601", 0, [1000, 1000, 1200, 1000, 500], [4, 4, 4, 4, 9])
    write("T50RPQ_20220601", 1, [1200, 1000, 500, 1000, 1000], [4, 4, 9, 4, 4])
    write("20220606", 0, [3000] * 6, [4] * 6)
    folder = Folder(".", "sentinel-2", 0.0001, 0)
    engine = LocalEngine(make_grid((2, 6)), Files(tmp_path))

    def composite(reducer, scale=0.0001, end="2022-06-06"):
        clear = apply("mask", SceneBand("B8") * scale, apply("equal", SceneBand("SCL"), 4))
        node = Composite(Scenes((), "2022-06-01", end, folder=folder), reducer, clear)
        return engine.read([node], engine.grid.whole)[0]

    for reducer, expected in {"median": 0.2, "mean": 0.2, "count": 2}.items():
        np.testing.assert_allclose(composite(reducer), expected, rtol=1e-6)
    assert composite("last", 1, "2022-06-01")[1].tolist() == [1000, 1200, 1000, 1000, 1000, 1000]
    assert composite("median", -1)[1].tolist() == [-2000, -2100, -2100, -2000, -2000, -2000]


BINARY = ["add", "multiply", "divide", "max", "at_least", "mask", "fill"]


@given(st.lists(st.tuples(st.sampled_from(BINARY), st.integers(), st.integers()), max_size=30))
def test_a_program_equals_its_operations_one_by_one(steps):
    a, b = np.random.default_rng(0).choice([0, 1, -2.5, 7, np.nan], (2, 40))
    nodes, values = [SceneBand("a"), SceneBand("b"), Constant(2.0)], [a, b, np.array(2.0)]
    for operator, *picks in steps:
        picks = [pick % len(nodes) for pick in picks]
        nodes.append(apply(operator, *(nodes[pick] for pick in picks)))
        with np.errstate(all="ignore"):
            value = OPERATIONS[operator](*(values[pick] for pick in picks))
        values.append(np.where(np.isinf(value) & (operator == "divide"), np.nan, value))
    found = Program(nodes[::-3], nodes[:2]).run([a, b])
    for one, expected in zip(found, values[::-3], strict=True):
        np.testing.assert_array_equal(one, expected)


def test_a_long_expression_holds_few_values_at_a_time():
    node, values = SceneBand("a"), np.zeros(100_000)
    for _ in range(50):
        node += 1
    tracemalloc.start()
    result = evaluate(node, {SceneBand("a"): values})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result == 50).all() and peak < 4 * values.nbytes


def test_a_stack_s_nodata_tag_does_not_hide_its_good_flags(tmp_path):
    stored = np.uint16([[[20_000, 20_000]], [[21_824, 21_824]], [[0, 16]]])
    write_raster(
        tmp_path / "LC08_20200601.tif", stored, names=["SR_B5", "QA_PIXEL", "QA_RADSAT"], nodata=0
    )
    found = feature_images(
        inputs_of(tmp_path, imagery(".", "2020-06-01", "2020-06-01", "", "landsat"))
    )
    np.testing.assert_allclose(found["SR_B5"], [[0.35, np.nan]], rtol=1e-6)


def test_scenes_without_a_cloud_band_or_outside_the_period_are_named(tmp_path):
    write_raster(tmp_path / "S2_20200601.tif", np.ones((2, 4, 4), "uint16"), names=["B4", "B8"])
    with pytest.raises(InputError, match="no SCL band"):
        feature_images(inputs_of(tmp_path, imagery(".", "2020-06-01", "2020-06-01", "offset = 0")))
    with pytest.raises(InputError, match="date from 2020-06-01"):
        feature_images(inputs_of(tmp_path, imagery(".", "2021-06-01", "2021-06-01", "offset = 0")))


@pytest.mark.parametrize("factor", [2, 6])
def test_bilinear_equals_gdal_and_smoothing_keeps_each_cell_s_mean(tmp_path, factor):
    coarse, fine = make_grid((12, 12), 10 * factor), make_grid((12 * factor, 12 * factor))
    values = np.random.default_rng(0).normal(size=(12, 12))
    band = RasterBand(write_raster(tmp_path / "a.tif", values, coarse).name, 1)
    cells = Cells(factor, 10, WEST + 600, NORTH + 60)
    bilinear, smooth = LocalEngine(fine, Files(tmp_path)).read(
        [cells.bilinear(band), cells.smooth(band)], fine.whole
    )
    expected = np.empty(bilinear.shape)
    options = {"src_crs": coarse.crs, "dst_crs": fine.crs, "resampling": Resampling.bilinear}
    reproject(values, expected, coarse.transform, dst_transform=fine.transform, **options)
    np.testing.assert_allclose(bilinear, expected, atol=1e-6)
    np.testing.assert_allclose(
        smooth.reshape(12, factor, 12, factor).mean((1, 3)), values, atol=1e-6
    )


def test_the_romanian_summer_median_equals_numpy(data, tmp_path):
    source = data / "romania_sentinel2_series"
    found = feature_images(
        inputs_of(tmp_path, imagery(source.as_posix(), "2018-06-01", "2018-08-31", "offset = 0"))
    )
    fine, coarse = (
        [read(path) for path in sorted(source.glob(f"{size}/S2_20180[678]*"))]
        for size in ("10m", "20m")
    )
    for one, other in zip(fine, coarse, strict=True):
        one["B11"] = other["B11"].repeat(2, 0).repeat(2, 1)
    for band in ("B2", "B4", "B8", "B11"):
        np.testing.assert_array_equal(found[band], clear_median(fine, band).astype("float32"))


def test_sharpening_one_scale_down_comes_closer_to_the_real_bands(data, tmp_path):
    source = data / "romania_sentinel2_series"
    errors = {"B8A": [], "B11": []}
    for path in sorted(source.glob("20m/*.tif"))[::3]:
        real, fine = read(path), read(str(path).replace("20m", "10m"))
        if np.isin(real["SCL"], [4, 5, 6]).mean() < 0.95:
            continue
        folder = tmp_path / path.stem
        folder.mkdir()
        for bands, names, side in ((fine, ["B2", "B3", "B4", "B8"], 50), (real, list(errors), 25)):
            halved = np.array(
                [bands[name].reshape(side, 2, side, 2).mean((1, 3)) for name in names]
            )
            write_raster(
                folder / f"S2_20180601_{side}.tif",
                halved,
                make_grid((side, side), 1000 / side),
                names=names,
            )
        more = 'scale = 0.0001\noffset = 0\ncloud_mask = "none"\nresampling = "sharpen"'
        inputs = inputs_of(folder, imagery(".", "2018-06-01", "2018-06-01", more))
        found = feature_images(inputs)
        for number, band in enumerate(errors, 1):
            smooth = Cells(2, 20, WEST, NORTH).smooth(RasterBand("S2_20180601_25.tif", number))
            results = found[band] * 10_000, inputs.local.read([smooth], inputs.grid.whole)[0]
            errors[band].append([np.mean((one - real[band]) ** 2) for one in results])
            means = [one.reshape(25, 2, 25, 2).mean((1, 3)) for one in (results[0], real[band])]
            np.testing.assert_allclose(*means, rtol=1e-5)
    ratios = {band: np.sqrt(np.divide(*np.mean(pairs, axis=0))) for band, pairs in errors.items()}
    assert ratios["B8A"] < 1 and ratios["B11"] < 1.05


@pytest.mark.parametrize(
    ("day", "usable", "red", "nir"),
    [("2019-12-01", 21_334, 0.0455, 0.3759), ("2021-05-03", 198, 0.0490, 0.0776)],
)
def test_real_landsat_products(data, tmp_path, day, usable, red, nir):
    study = imagery((data / "landsat_c2_products").as_posix(), day, day, "count = true", "landsat")
    found = feature_images(inputs_of(tmp_path, study))
    assert found["clear_count"].sum() == usable
    assert [np.nanmedian(found[band]) for band in ("SR_B4", "SR_B5")] == pytest.approx(
        [red, nir], abs=5e-5
    )


def test_scenes_of_mixed_types_give_the_same_bits_in_any_tile(tmp_path):
    counts = np.random.default_rng(0).integers(1, 5000, (3, 30, 30))
    for day, (dtype, width) in enumerate([("uint16", 30), ("uint16", 30), ("float32", 9)], 1):
        stored = np.array([counts[day - 1], np.full((30, 30), 4)], dtype)[..., :width]
        tags = {"names": ["B8", "SCL"], "scales": [1e-4, 1]}
        write_raster(tmp_path / f"S2_2022060{day}.tif", stored, **tags)
    inputs = inputs_of(tmp_path, imagery(".", "2022-06-01", "2022-06-04"))
    stack, east = inputs.stack(inputs.features), Tile(0, 15, 30, 15)
    np.testing.assert_array_equal(stack.read(east), stack.read(inputs.grid.whole)[..., 15:])
