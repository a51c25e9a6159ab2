"""Reports as a browser sees them."""

import base64
import io
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from affine import Affine
from geopandas import GeoSeries
from PIL import Image
from scipy.ndimage import binary_fill_holes
from shapely import box

import gee_forest as gf
from gee_forest.cog import cog_writer
from gee_forest.grid import Grid
from gee_forest.report.maps import Overlay, map_figure
from tests.makers import NORTH, UTM, WEST, write_layer

NAMES = ["<script>console.error(1)</script>", "=1+1", "东山林场 1 班", "$x$ & <b>y</b>"]
PLOTS = f'path = "plots.csv"\nid = "plot"\nx = "x"\ny = "y"\ncrs = "{UTM}"\n'
POPULATION = """
[region]
mask = "none"
[units]
path = "stands.gpkg"
id = "stand"
[design]
kind = "random"
"""
# Without these, Chromium calls its maker as it starts.
QUIET = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET.split())


def regression(small):
    return small.write(POPULATION + '[model]\nname = "pls"', plots=PLOTS + 'unit = "m3/ha"')


def bayesian(small):
    sources = (
        '[[rasters]]\npath = "bands.tif"\n[[polygons]]\npath = "stands.gpkg"\nfields = "stand"'
    )
    model = '[model]\nname = "bayes"\nparameters = { terms = ["height"] }\n'
    model += '[validation]\nmethod = "leave-one-out"'
    return small.write(POPULATION + model, plots=PLOTS + 'unit = "m3/ha"', sources=sources)


def classes(small):
    small.plots["volume"] = np.array(NAMES[:3])[pd.qcut(small.plots["volume"], 3, labels=False)]
    tree = f'[classes.hierarchy]\nall = ["{NAMES[0]}", "林"]\n"林" = ["{NAMES[1]}", "{NAMES[2]}"]\n'
    return small.write(POPULATION + tree + '[model]\nname = "mlc"', plots=PLOTS)


@pytest.mark.parametrize("study", [regression, bayesian, classes])
def test_a_report_opens_offline_and_keeps_names_as_text(small, browser, study):
    edges = WEST + np.arange(5) * 150
    stands = box(edges[:-1], NORTH - 600, edges[1:], NORTH)
    write_layer(small.folder / "stands.gpkg", stands, stand=NAMES)
    gf.Study.load(study(small)).run()

    page, trouble, address = browser.new_page(), [], (small.results / "report.html").as_uri()
    page.on("console", trouble.append)
    page.on("pageerror", trouble.append)
    page.on("request", lambda one: one.url.startswith((address, "data:")) or trouble.append(one))
    page.goto(address)
    assert not trouble and not page.locator("script, b").count()
    assert page.locator("img").count() > 2
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
    assert set(NAMES) <= set(page.locator("td.name").all_inner_texts())
    for width in (360, 1200):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width

    whole = pd.read_csv(small.results / "estimates.csv").iloc[0]
    shown = float(re.sub(r"[^\d.]", "", page.locator("strong").first.inner_text()))
    assert shown == pytest.approx(whole["total"], abs=(whole["total_se"] or 1) / 4)
    if study is not classes:
        figure = page.get_by_alt_text("Map of the units' means").get_attribute("src")
        assert NAMES[2] in base64.b64decode(figure.partition(",")[2]).decode()


def test_of_many_units_the_largest_are_listed(small):
    edges = WEST + 600 * np.linspace(0, 1, 302) ** 2
    stands = box(edges[:-1], NORTH - 600, edges[1:], NORTH)
    write_layer(small.folder / "stands.gpkg", stands, stand=[f"S{n}" for n in range(301)])
    gf.Study.load(small.write(POPULATION + '[model]\nname = "mlr"')).run()
    page = (small.results / "report.html").read_text(encoding="utf-8")
    assert "the 40 largest of 301 units" in page
    assert re.findall(r'"name">S(\d+)<', page) == [str(n) for n in range(300, 260, -1)]


def test_contributions_bear_the_ids_of_the_plots_that_were_fitted(small):
    small.plots.loc[3, "volume"] += 900
    gf.Study.load(small.write('[model]\nname = "pls"\n[validation]\ndrop_outliers = true')).run()
    page = (small.results / "report.html").read_text(encoding="utf-8")
    listed = re.findall(r"<td>(P\d+)</td>", page.partition("Contribution of each plot")[2])
    assert listed == list(small.plots["plot"].drop(3)) and "less 1 dropped" in page


@pytest.mark.parametrize("down", [-10, 10])
def test_a_plot_is_drawn_on_its_pixel_with_north_up(tmp_path, browser, down):
    top = NORTH if down < 0 else NORTH - 400
    grid, values = Grid(UTM, Affine(10, 0, WEST, 0, down, top), 40, 60), np.zeros((1, 40, 60))
    values[0, 4:12, 6:18] = 1  # In the north-west, once the rows run the grid's way.
    with cog_writer(tmp_path / "map.tif", grid, bands={"v": None}, title="", command="") as write:
        write(grid.whole, values if down < 0 else values[:, ::-1])
    plots = GeoSeries.from_xy([WEST + 120], [NORTH - 80], crs=UTM)
    page = browser.new_page()
    page.goto(map_figure(tmp_path / "map.tif", "v", Overlay(plots, None)))

    seen = np.array(Image.open(io.BytesIO(page.screenshot())).convert("RGB"))[:, :650].astype(int)
    land, patch = (np.abs(seen - one).max(axis=2) < 9 for one in ((68, 1, 84), (253, 231, 37)))
    (north, west), (south, _) = np.argwhere(land).min(axis=0), np.argwhere(land).max(axis=0)
    centre = [north + (south - north) * 8 / 40, west + (south - north) * 12 / 40]
    assert np.argwhere(patch).mean(axis=0) == pytest.approx(centre, abs=2)
    dot = binary_fill_holes(patch) & ~patch
    assert np.argwhere(dot).mean(axis=0) == pytest.approx(centre, abs=2)
