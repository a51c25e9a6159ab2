import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from gee_forest.plots.output import read_written_csv, write_csv


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    frame = pd.DataFrame(
        {
            "=id": ["=1+1", "@x", "-2+3", "-5.5"],
            "v": np.array([-0.1, np.nan, 0, 1e-5], dtype=np.float32),
        }
    )
    write_csv(frame, tmp_path / "out.csv")
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert lines == ["'=id,v", "'=1+1,-0.1", "'@x,", "'-2+3,0.0", "-5.5,1e-05"]
    assert frame["=id"][0] == "=1+1"


def test_chinese_gets_the_mark_that_excel_needs(tmp_path):
    write_csv(pd.DataFrame({"树种": ["松"]}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == "\ufeff树种\r\n松\r\n".encode()


texts = st.sampled_from(["007", "NA", "nan", "", "-5", "'-5"]) | st.text("=-+@'\", \t\r\n1a松")


@given(
    rows=st.lists(st.tuples(texts, st.floats()), min_size=1, max_size=8),
    name=st.sampled_from(["id", "=id", "'=id", "样地", "NA"]),
)
def test_reading_undoes_writing(tmp_path_factory, rows, name):
    path = tmp_path_factory.mktemp("output") / "out.csv"
    frame = pd.DataFrame(rows, columns=[name, "-v"])
    write_csv(frame, path)
    result = read_written_csv(path, text_columns=[name, "absent"])
    pd.testing.assert_frame_equal(result, frame, check_exact=True)
