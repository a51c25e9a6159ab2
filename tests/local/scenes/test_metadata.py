import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gee_forest.errors import InputError
from gee_forest.local.scenes.bands import band_label
from gee_forest.local.scenes.metadata import LARGEST_BYTES, read_metadata
from gee_forest.local.scenes.names import dates_in, identify
from tests.local.scenes.products import find, image, landsat, product_name, product_xml, stac_item


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("metadata")
    paths = product_xml(folder), stac_item(folder), landsat(folder, elevation=50)
    return [(path, path.read_bytes()) for path in paths]


@given(st.floats(0.2, 0.95))
def test_a_file_cut_short_is_named(samples, share):
    for path, content in samples:
        path.write_bytes(content[: int(len(content) * share)])
        with pytest.raises(InputError, match=f"{path.name} cannot be read"):
            read_metadata(path)


def full_item(folder):
    band = {"raster:bands": [{"scale": 0.0001, "offset": -0.1}]}
    path = stac_item(folder, assets={"red": band, "nir": band})
    path.write_text(path.read_text().replace('"scene"', f'"{product_name("05.09", "20230601")}"'))
    return path


@pytest.mark.parametrize(
    "write",
    [
        lambda folder: product_xml(folder, offsets=[-1000, -1000]),
        lambda folder: product_xml(folder, "02.14"),
        lambda folder: landsat(folder, elevation=50),
        full_item,
    ],
    ids=["shifted", "unshifted", "landsat", "item"],
)
def test_no_damaged_digit_changes_the_date_scale_or_offset(tmp_path, write):
    path = write(tmp_path)
    text, sound = path.read_text(), read_metadata(path)
    for digit in re.finditer(r"[\d.-]", text):
        for other in ("", "0", "1", "5", "e999"):
            path.write_text(text[: digit.start()] + other + text[digit.end() :])
            try:
                found = read_metadata(path)
            except InputError:
                continue
            # What now reads as Level-1 is refused along with its images.
            if found.identity.level != 1:
                assert (found.day, found.scaling) == (sound.day, sound.scaling), path.read_text()


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.text(max_size=5) | st.just(10**400),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=3,
)


@given(JSON)
def test_any_value_anywhere_in_an_item_is_read_or_named(samples, value):
    path = full_item(samples[0][0].parent)
    text = path.read_text()
    item = json.loads(text)
    red = item["assets"]["red"]
    for part in item, item["properties"], item["assets"], red, red["raster:bands"][0]:
        for key, own in part.items():
            part[key] = value
            path.write_text(json.dumps(item))
            part[key] = own
            try:
                found = read_metadata(path)
            except InputError as error:
                assert path.name in str(error)
            else:
                assert (str(found.day), found.scaling) == ("2023-06-01", (0.0001, -0.1))


def test_a_pass_may_cross_midnight(tmp_path):
    path = full_item(tmp_path)
    path.write_text(path.read_text().replace("2023-06-01T10:16:00Z", "2023-06-02T08:10:00+08:00"))
    assert str(read_metadata(path).day) == "2023-06-02"


def test_endless_names_take_no_quadratic_time():
    name = "Landsat " * 200_000 + "OLI red"
    assert identify(name).missions and band_label(name) == "red" and not dates_in(name)


def test_windows_text_reads_the_same(samples):
    for path, content in samples:
        path.write_bytes(content)
        expected = read_metadata(path)
        path.write_bytes(b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n"))
        assert read_metadata(path) == expected


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("MTD_MSIL2A.xml", "<html>Sign in</html>", "lacks 'PRODUCT_URI'"),
        ("a_MTL.xml", '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "entities"),
        ("MTD_TL.xml", "<a>" * 50_000 + "</a>" * 50_000, "lacks"),
        ("a_MTL.json", "[1]", "not laid out as usual"),
        ("a_MTL.json", "[" * 100_000, "recursion"),
        ("a_MTL.txt", " " * (LARGEST_BYTES + 1), "larger than 10 MB"),
    ],
    ids=["web page", "entities", "nested", "list", "deep", "huge"],
)
def test_other_content_is_named(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=cause):
        read_metadata(tmp_path / name)


def test_level_1_is_refused_by_its_metadata_alone(tmp_path):
    image(tmp_path / "B04.tif")
    path = product_xml(tmp_path)
    path.write_text(path.read_text().replace("MSIL2A", "MSIL1C"))
    with pytest.raises(InputError, match="Level-1"):
        find(tmp_path)


def test_an_image_between_the_metadata_of_two_scenes_is_ambiguous(tmp_path):
    image(tmp_path / "B04.tif")
    product_xml(tmp_path)
    stac_item(tmp_path)
    with pytest.raises(InputError, match="metadata has 2022-04-13, 2023-06-01"):
        find(tmp_path)
