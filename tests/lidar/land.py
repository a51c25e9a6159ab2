"""A made-up landscape whose terrain and trees are known exactly."""

import laspy
import numpy as np
import rasterio
from affine import Affine
from pyproj import CRS, Transformer

UTM = "EPSG:32610"
# Four of the squares that points are sorted into meet 40 m from this corner.
WEST, SOUTH = 499_960, 5_199_960


def hills(x, y):
    return 500 + 0.3 * x + 6 * np.sin(x / 17) + 5 * np.cos(y / 13)


def crowns(x, y, top=25):
    """Cones 10 m wide and 12 m apart, which start at half their height."""
    reach = np.hypot(x % 12 - 6, y % 12 - 6)
    return np.where(reach < 5, top * (1 - reach / 10), 0)


def scan(side=80, density=6, top=25, terrain=hills, seed=0):
    """Rows of x, y, z and class. A quarter of the pulses pass through a crown."""
    random = np.random.default_rng(seed)
    x, y = random.uniform(0.01, side - 0.01, (2, side * side * density)).round(2)
    height = crowns(x, y, top) * (random.random(len(x)) > 0.25)
    return np.column_stack([x, y, terrain(x, y) + height, np.where(height > 0, 5, 2)])


def unclassified(points):
    return np.column_stack([points[:, :3], np.ones(len(points))])


def write_cloud(path, points, crs=UTM, *, z_unit=1, keys=None, withheld=None):
    """With `keys`, the CRS goes into GeoTIFF keys, as in files before LAS 1.4."""
    header = laspy.LasHeader(point_format=6 if keys is None else 1)
    x, y = Transformer.from_crs(UTM, crs or UTM, always_xy=True).transform(
        points[:, 0] + WEST, points[:, 1] + SOUTH
    )
    step = 1e-8 if crs == "EPSG:4326" else 1e-3
    header.scales = step, step, 1e-3
    header.offsets = [round(x[0]), round(y[0]), 0] if len(x) else [0, 0, 0]
    if crs:
        header.add_crs(CRS(crs))
    for key, value in (keys or {}).items():
        directory = header.vlrs.get("GeoKeyDirectoryVlr")[0]
        directory.geo_keys.append(laspy.vlrs.known.GeoKeyEntryStruct(key, 0, 1, value))
        directory.geo_keys_header.number_of_keys += 1
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z = x, y, points[:, 2] / z_unit
    cloud.classification = points[:, 3].astype(np.uint8)
    if withheld is not None:
        cloud.withheld = withheld
    path.parent.mkdir(exist_ok=True)
    cloud.write(path)
    return path


def centres(crs, transform, shape):
    """The landscape's x and y at each pixel."""
    rows, cols = np.indices(shape) + 0.5
    x, y = Transformer.from_crs(crs, UTM, always_xy=True).transform(*(transform @ (cols, rows)))
    return x - WEST, y - SOUTH


def write_model(path, elevation, *, crs=UTM, pixel=1.0, size=200):
    x, y = Transformer.from_crs(UTM, crs, always_xy=True).transform(WEST, SOUTH + 200)
    transform = Affine(pixel, 0, x, 0, -pixel, y)
    values = elevation(*centres(crs, transform, (size, size)))
    with rasterio.open(path, "w", "GTiff", size, size, 1, crs, transform, "float32") as dataset:
        dataset.write(values, 1)
    return path


def read(path):
    """A raster's values, and the landscape's x and y for each."""
    with rasterio.open(path) as dataset:
        return dataset.read(1), *centres(dataset.crs.to_wkt(), dataset.transform, dataset.shape)


def rmse(errors):
    return np.sqrt(np.nanmean(errors**2))
