import geopandas as gpd
import openpyxl
import pytest


@pytest.fixture
def text_file(tmp_path):
    def write(text, encoding="utf-8", name="plots.csv"):
        path = tmp_path / name
        path.write_bytes(text.encode(encoding))
        return path

    return write


@pytest.fixture
def workbook(tmp_path):
    def write(merge=(), **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
            for cells in merge:
                sheet.merge_cells(cells)
        book.save(tmp_path / "plots.xlsx")
        return tmp_path / "plots.xlsx"

    return write


@pytest.fixture
def layer_file(tmp_path):
    def write(shapes, fields=None, crs="EPSG:32650", name="plots.gpkg", **options):
        gpd.GeoDataFrame(fields, geometry=shapes, crs=crs).to_file(tmp_path / name, **options)
        return tmp_path / name

    return write
