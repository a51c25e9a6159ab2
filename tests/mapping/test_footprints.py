import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from gee_forest.mapping.footprints import MAX_PIXELS_PER_PLOT, Footprints
from tests.makers import make_grid

GRID = make_grid((500, 500))


def means(shapes, field):
    footprints = Footprints.of(np.array(shapes, object), GRID)
    return footprints.mean(np.float32(field(footprints.rows, footprints.cols)))


def test_points_polygons_and_absent_plots_keep_their_order():
    shapes = [shapely.box(0.5, 0, 2, 1), None, shapely.Point(7.9, 3), shapely.Point(-1, 3)]
    found = means(shapes, lambda rows, cols: 3 * cols)
    np.testing.assert_array_equal(found, [2, np.nan, 21, np.nan])


@given(st.floats(20, 400), st.floats(0.1, 12))
def test_a_polygon_gets_the_area_weighted_mean(centre, radius):
    circle = shapely.Point(centre, 50.3).buffer(radius)
    share = circle.intersection(shapely.box(0, 0, int(centre), 500)).area / circle.area
    assert means([circle], lambda rows, cols: cols < int(centre)) == pytest.approx(share, abs=1e-6)


def test_a_polygon_needs_data_over_half_its_area():
    shapes = [shapely.box(6, 0, 12, 1), shapely.box(8, 0, 14, 1), shapely.box(-9, 0, 2, 1)]
    found = means(shapes, lambda rows, cols: np.where(cols < 10, 5, np.nan))
    np.testing.assert_array_equal(found, [5, np.nan, np.nan])


def test_a_large_polygon_is_thinned_evenly():
    shapes = [shapely.box(10, 10, 490, 490)]
    assert len(Footprints.of(np.array(shapes), GRID).rows) < 1.2 * MAX_PIXELS_PER_PLOT
    assert means(shapes, lambda rows, cols: cols + 0.5) == pytest.approx(250, abs=8)
