import numpy as np
import pandas as pd
import pytest
from shapely import Point

import gee_forest as gf
from tests.makers import centres, make_grid, write_layer, write_raster


def test_a_projected_shapefile_lands_on_a_map_in_degrees(small):
    grid = make_grid(size=0.001, west=-3.0305, north=40.0305, crs="EPSG:4326")
    write_raster(small.folder / "bands.tif", centres(grid), grid, names=["lon", "lat"])
    # The zone's central meridian is 3° W, and 40° N lies 4,427,757 m up it.
    plot = [Point(500_000, 4_427_757)]
    path = write_layer(small.folder / "plots.shp", plot, "EPSG:32630", volume=[1.5])
    study = small.write(plots='path = "plots.shp"\n')
    gf.Study.load(study).sample()
    np.testing.assert_allclose(small.samples()[["lon", "lat"]], [[-3, 40]], atol=1e-5)
    path.with_suffix(".prj").unlink()
    with pytest.raises(gf.InputError, match="has no CRS"):
        gf.Study.load(study).sample()


def test_classes_named_like_gaps_reach_the_model(tmp_path):
    labels = ["NA", "None", "无"] * 8
    pd.DataFrame({"kind": labels, "b": np.arange(24) % 3 + np.arange(24) / 100}).to_csv(
        tmp_path / "plots.csv", index=False
    )
    (tmp_path / "study.toml").write_text(
        '[plots]\npath = "plots.csv"\ntarget = "kind"\npredictors = "b"\nkeep_labels = "NA"\n'
        '[model]\nname = "mlc"\nselection = "none"\n[validation]\nfolds = 2\n'
    )
    gf.Study.load(tmp_path).fit()
    model = gf.load_model(tmp_path / "results" / "model.gfm")
    assert list(model.predict({"b": [0.1, 1.1, 2.1]})) == labels[:3]


def test_init_offers_the_file_s_own_columns_and_a_unit_settles_the_task(tmp_path):
    rows = "".join(f"{n},{n // 4},a,{n % 3},0.{n}\n" for n in range(24))
    (tmp_path / "p.csv").write_text("plot,cluster_id,Stratum,v,ndvi\n" + rows)
    settings = {"plots": {"unit": "m"}}
    path = gf.init(tmp_path / "p.csv", target="v", output=tmp_path / "s.toml", settings=settings)
    for line in ('# cluster = "cluster_id"', '# stratum = "Stratum"', '# predictors = ["ndvi"]'):
        assert line in path.read_text()
    assert 'task = "regression"' in path.read_text()
