import numpy as np
import pytest
import rasterio
from affine import Affine
from pyproj import CRS, Geod, Transformer

from gee_forest.errors import InputError
from gee_forest.features.calibration import illumination_response
from gee_forest.features.terrain import FEATURES
from gee_forest.grid import Grid
from tests.makers import centres, feature_images, inputs_of, make_grid, write_raster

TERRAIN = f'[terrain]\ndem = "dem.tif"\nfeatures = {list(FEATURES)}\n'
GRIDS = {
    "far from the central meridian": make_grid((9, 9), 30, 750_000, 7_000_000),
    "degrees": make_grid((9, 9), 0.0003, 10, 60, "EPSG:4326"),
    "feet": make_grid((9, 9), 100, 6_500_000, 1_900_000, "EPSG:2229"),
    "web mercator": make_grid((9, 9), 30, 0, 8_400_000, "EPSG:3857"),
    "rotated": Grid(CRS(32650), Affine(8, 6, 500_000, 6, -8, 3_000_000), 9, 9),
    "antimeridian": make_grid((9, 9), 30, 833_850, 100_000, "EPSG:32660"),
}


def plane(grid, slope, aspect):
    """Heights from geodesic distances and bearings to the middle pixel."""
    lon, lat = Transformer.from_crs(grid.crs, 4326, always_xy=True).transform(*centres(grid))
    middle = np.full_like(lon, lon[4, 4]), np.full_like(lat, lat[4, 4])
    bearing, _, distance = Geod(ellps="WGS84").inv(*middle, lon, lat)
    return -np.tan(np.radians(slope)) * distance * np.cos(np.radians(bearing - aspect))


def at_middle(folder, grid, heights, more=""):
    write_raster(folder / "dem.tif", heights, grid)
    inputs = inputs_of(folder, TERRAIN + more)
    found = {name: float(image[4, 4]) for name, image in feature_images(inputs).items()}
    labels = {code: label for label, code in inputs.features[-1].categories.items()}
    return found | {"aspect_class": labels[found["aspect_class"]]}


@pytest.mark.parametrize("name", GRIDS)
def test_a_tilted_plane_on_any_grid(tmp_path, name):
    found = at_middle(tmp_path, GRIDS[name], plane(GRIDS[name], 25, 150), 'unit = "m"')
    assert (found["slope"], found["aspect"]) == pytest.approx((25, 150), abs=0.01)
    assert (found["northness"], found["eastness"]) == pytest.approx((-0.866, 0.5), abs=1e-3)


def test_heights_in_feet(tmp_path):
    grid = GRIDS["feet"]
    found = at_middle(tmp_path, grid, (plane(grid, 25, 150) + 100) / 0.3048, 'unit = "ft"')
    assert (found["slope"], found["elevation"]) == pytest.approx((25, 100), abs=0.01)


@pytest.mark.parametrize(
    ("aspect", "north", "south"),
    [(170, "sunny", "shady"), (350, "shady", "sunny"), (260, "semi-sunny", "semi-sunny")],
)
def test_aspect_classes_are_mirrored_in_the_south(tmp_path, aspect, north, south):
    for crs, expected in (("EPSG:32650", north), ("EPSG:32750", south)):
        grid = make_grid((9, 9), crs=crs)
        assert at_middle(tmp_path, grid, plane(grid, 10, aspect))["aspect_class"] == expected


def test_flat_land_and_the_user_s_classes(tmp_path):
    grid = make_grid((9, 9))
    flat = at_middle(tmp_path, grid, np.ones((9, 9)))
    assert list(flat.values()) == [1, 0, 0, 0, 0, "flat"]
    own = 'aspect_classes = { "阳坡" = [90, 270], "阴坡" = [[270, 360], [0, 90]] }'
    assert at_middle(tmp_path, grid, plane(grid, 10, 20), own)["aspect_class"] == "阴坡"
    with pytest.raises(InputError, match="every bearing once"):
        inputs_of(tmp_path, TERRAIN + "aspect_classes = { a = [0, 90], b = [100, 360] }")


def test_the_response_is_the_textbook_c_and_safe_where_the_fit_is_degenerate():
    light = np.random.default_rng(0).uniform(0.1, 0.9, 500)
    on_flat = np.full(500, 0.5)
    assert illumination_response(np.array([0.2 * (light + 0.3), light, on_flat])) == pytest.approx(
        1 / 0.8
    )
    assert illumination_response(np.array([light, on_flat, on_flat])) == 0
    assert illumination_response(np.array([light - 0.6, light, on_flat])) == 0
    assert np.isnan(illumination_response(np.array([light, light, on_flat])[:, :5]))


@pytest.mark.parametrize(
    ("day", "elevation", "azimuth"), [("2002-11-25", 26.2, 159.5), ("2002-07-20", 61.4, 125.8)]
)
def test_the_correction_removes_real_shading(data, tmp_path, day, elevation, azimuth):
    source = (data / "pennsylvania_topo").as_posix()
    study = (
        f'[terrain]\ndem = "{source}/dem.tif"\nfeatures = []\n[[imagery]]\nsensor = "landsat-7"\n'
        f'folder = "{source}"\nstart = {day}\nend = {day}\ncloud_mask = "none"\nscale = 0.002\n'
        "indices = []\n"
    )
    before = feature_images(inputs_of(tmp_path, study))
    after = feature_images(inputs_of(tmp_path, study + 'correction = "scs+c"'))
    with rasterio.open(f"{source}/dem.tif") as dem:
        south, east = np.gradient(dem.read(1).astype(float), 30)
    normal = np.array([-east, south, np.ones_like(east)]) / np.sqrt(1 + east**2 + south**2)
    up, around = np.radians([elevation, azimuth])
    sun = [np.cos(up) * np.sin(around), np.cos(up) * np.cos(around), np.sin(up)]
    light = np.tensordot(sun, normal, 1)[1:-1, 1:-1].ravel()
    assert len(after) == 6
    for band in after:
        old, new = (images[band][1:-1, 1:-1].ravel() for images in (before, after))
        assert abs(np.corrcoef(new, light)[0, 1]) < 0.05, band
        assert (new / old).min() > 1 / 3.001 and (new / old).max() < 3.001
