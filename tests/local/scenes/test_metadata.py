import pytest
from hypothesis import given
from hypothesis import strategies as st

from gee_forest.errors import InputError
from gee_forest.local.scenes.metadata import LARGEST_BYTES, read_metadata
from tests.local.scenes.products import find, image, landsat, product_xml, stac_item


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
        ("a_MTL.json", "[1]", "not laid out as usual"),
        ("a_MTL.json", "[" * 100_000, "recursion"),
        ("a_MTL.txt", " " * (LARGEST_BYTES + 1), "larger than 10 MB"),
    ],
    ids=["web page", "list", "deep", "huge"],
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
