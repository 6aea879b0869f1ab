import csv
import gzip
import io
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.recordings import list_detections, open_table

from traj_predictor.core.errors import InputError
from traj_predictor.core.pose import IDENTITY
from traj_predictor.io.recordings import open_recording
from traj_predictor.io.tables import text

CANONICAL_CSV = "time,id,x,y\n1700000000.5,007,1.5,2\n1700000000.5,NA,0,0\n1700000001,007,2,2.25\n"
EXPECTED = [
    (1700000000.5, "007", 1.5, 2, ""),
    (1700000000.5, "NA", 0, 0, ""),
    (1700000001, "007", 2, 2.25, ""),
]


def replace_times(first, second):
    return CANONICAL_CSV.replace("1700000000.5", first).replace("1700000001,", f"{second},")


@pytest.mark.parametrize(
    "content",
    [
        CANONICAL_CSV,
        CANONICAL_CSV.replace(",", ";").replace(".", ","),
        CANONICAL_CSV.replace(",", "\t"),
        CANONICAL_CSV.replace(",", "   "),
        CANONICAL_CSV.replace(",", " , "),
        CANONICAL_CSV.replace("\n", "\r\n"),
        CANONICAL_CSV.replace("\n", ",\n"),
        CANONICAL_CSV.replace("\n", "\n,,,\n\n"),
        CANONICAL_CSV.replace("1.5", '"1,5"'),
        CANONICAL_CSV.replace("time,id,x,y", "Time [s],Track ID,X (m),Y (m)"),
        "\ufeff" + CANONICAL_CSV,
        "Hall 2, by time\n\n" + CANONICAL_CSV,
        "# " + CANONICAL_CSV.replace(",", " "),
        replace_times("1700000000500", "1700000001000"),
        replace_times("1700000000500000000", "1700000001000000000"),
        replace_times("14.11.2023 22:13:20.5", "14.11.2023 22:13:21"),
        replace_times("2023-11-14T22:13:20.5Z", "2023-11-14 23:13:21+01:00"),
    ],
)
def test_dialects_and_time_formats_give_same_rows(tmp_path, content):
    assert list_detections(open_table(tmp_path, content)) == EXPECTED


def test_gzip_is_read_and_truncation_is_reported(tmp_path):
    assert (
        list_detections(open_table(tmp_path, gzip.compress(CANONICAL_CSV.encode()), "a.csv.gz"))
        == EXPECTED
    )
    with pytest.raises(InputError, match="cannot read"):
        open_table(tmp_path, gzip.compress(CANONICAL_CSV.encode())[:-9], "a.csv.gz")


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    rows=st.lists(
        st.tuples(
            st.integers(0, 20).map(lambda step: step / 4),
            st.text('ab0é;,"| ', max_size=4).map(lambda name: f"p{name}q"),
            *[st.integers(-4000, 4000).map(lambda mm: mm / 1000)] * 2,
        ),
        min_size=1,
        max_size=12,
    ),
    separator=st.sampled_from(",;\t|"),
    decimal_mark=st.sampled_from(".,"),
    order=st.permutations(range(4)),
    chunk_rows=st.integers(3, 12),
    is_sorted=st.booleans(),
)
def test_rows_are_invariant_to_dialect_order_and_chunk_size(
    tmp_path_factory, rows, separator, decimal_mark, order, chunk_rows, is_sorted
):
    buffer = io.StringIO()
    for row in [("time", "id", "x", "y"), *(sorted(rows) if is_sorted else rows)]:
        cells = [str(row[index]).replace(".", decimal_mark) for index in order]
        csv.writer(buffer, delimiter=separator).writerow(cells)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "CHUNK_ROWS", chunk_rows)
        observations = list(open_table(tmp_path_factory.mktemp("t"), buffer.getvalue(), unit="m"))
    assert list_detections(observations) == sorted((*row, "") for row in rows)
    assert [observation.stamp for observation in observations] == sorted({row[0] for row in rows})


def test_settings_override_column_names_and_units(tmp_path):
    content = "tick,who,east,north,x\n10,a,1000,0,9\n20,a,1500,0,9\n"
    columns = ("frame=tick,id=Who", "x=east,y=north")
    recording = open_table(tmp_path, content, columns=columns, unit="mm", frame_rate=20)
    assert list_detections(recording) == [(0.5, "a", 1, 0, ""), (1, "a", 1.5, 0, "")]
    assert {observation.to_site for observation in recording} == {IDENTITY}


def test_header_units_and_relative_nanoseconds_are_detected(tmp_path):
    expected = [(0, "a", 0, 0, ""), (0.4, "a", 0.5, 0, "")]
    assert (
        list_detections(open_table(tmp_path, "t_ms,id,x_mm,y_mm\n0,a,0,0\n400,a,500,0")) == expected
    )
    assert list_detections(open_table(tmp_path, "t,id,x,y\n0,a,0,0\n400000000,a,0.5,0")) == expected


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        ("", "is empty"),
        ("time,id,x,y\n", "no rows"),
        ("time,id,x\n0,a,0\n", "no column 'y'"),
        ("when,who,east,north\n0,a,0,0\n", "no column 'time', 'id', 'x', 'y'"),
        ("time,id,x,y,X\n0,a,0,0,1\n", "two columns"),
        ("time,id,x,y\n0,a,0,0\n1,a,1200,0\n2,a,2400,0\n", "millimetres"),
        ("time,id,x,y\n0,a,0,0\n400,a,1,0\n", "--time-unit"),
        ("time,id,x,y\n45365.41667,a,0,0\n45365.41668,a,1,0\n", "day numbers"),
        ("t;id;x_mm;y_mm\n0;a;600;1.500\n1;a;1.050;1.500\n", "thousands"),
        ("time,id,x,y\n0,a,0,\n", "no rows"),
        ("timestamp,robot_x,robot_y,robot_yaw_rad,x1,y1\n", "no rows"),
        ("frame,id,x,y\n0,a,0,0\n", "--frame-rate"),
        ("title\ntime,id,x,y\n0,a,0,0\n\n1,a,far,0\n", "line 5: x 'far' is not a number"),
        ("time,id,x,y\n0,a,yes,0\n", "x 'yes' is not a number"),
        ("time,id,x,y,observed\n0,a,0,0,maybe\n", "line 2: observed 'maybe' is neither"),
        pytest.param(f"time,id,x,y\n0,a,0,0\n1,{'é' * 129},0,0\n", "256 bytes", id="long id"),
        pytest.param("time,id,x,y\n" + "0,a,0,0\n" * 2001, "limit of 2,000", id="crowd"),
        ('time,id,x,y\n0,a,999.5,0\n1,a,"1,000",0\n', "thousands"),
        ("time,id,x,y\n0,a,1,5,2,5\n", "line 2: more than 4 cells"),
        ("time,id,x,y\n0,a,1,2\n1,a,1,5,2\n", "line 3: more than 4 cells"),
        ("time,id,x,y\n01/02/2024 10:00,a,0,0\n", "01/02/2024.* ISO 8601"),
        ("0\t1\t2.5\t3\n10\t1\t2.6\t3\n", "--format"),
        ("time,id,x,y\n0,é,0,0\n".encode("cp1252"), "UTF-8"),
        (CANONICAL_CSV.encode("utf-16"), "UTF-8"),
    ],
)
def test_invalid_table_is_rejected_on_open(tmp_path, content, expected_error):
    with pytest.raises(InputError, match=expected_error):
        open_table(tmp_path, content)


def test_headerless_file_skips_title_but_rejects_invalid_first_row(tmp_path):
    recording = open_table(tmp_path, "ETH\n10;1,0;2,5;3\n", "biwi_eth.txt")
    assert list_detections(recording) == [(0.4, "1", 2.5, 3, "")]
    with pytest.raises(InputError, match="line 1: x"):
        open_table(tmp_path, "10 1 #DIV/0! 3\n20 1 2 3\n", "biwi_eth.txt")


def test_headerless_millimetres_require_unit_setting(tmp_path):
    content = "0 1 1500 2000\n25 1 2500 2000\n"
    scaled = open_table(tmp_path, content, format="ethucy", unit="mm")
    assert list_detections(scaled) == [(0, "1", 1.5, 2, ""), (1, "1", 2.5, 2, "")]
    with pytest.raises(InputError, match="millimetres"):
        open_table(tmp_path, content, format="ethucy")


def test_each_column_uses_its_own_unit_suffix(tmp_path):
    (observation,) = open_table(tmp_path, "t,id,x_mm,y,robot_x_m,robot_y_cm\n0,a,1500,2000,3,400\n")
    assert (observation.positions.tolist(), observation.robot) == ([[1.5, 2]], (3, 4, 0))


def test_observed_and_interpolated_flags_are_combined(tmp_path):
    rows = "0,a,0,0,Yes,0\n0,b,0,0,FALSE,0\n0,c,0,0,1,1\n0,d,0,0,,\n"
    (observation,) = open_table(tmp_path, "t,id,x,y,observed,interpolated\n" + rows)
    assert observation.observed.tolist() == [True, False, False, True]


@pytest.mark.parametrize(
    ("row", "expected_error"), [("1,010\t7", "frame '1,010'"), ("10\t1.007", "id '1.007'")]
)
def test_thousands_separator_in_frame_or_id_is_rejected(tmp_path, row, expected_error):
    with pytest.raises(InputError, match=f"line 2: {expected_error} .* no thousands separator"):
        open_table(tmp_path, f"0\t7\t1.5\t2\n{row}\t1.9\t2\n", format="ethucy")


def test_missing_file_error_names_path(tmp_path):
    with pytest.raises(InputError, match=r"no file .*absent\.csv"):
        open_recording(tmp_path / "absent.csv")


def test_pipe_is_rejected(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="save it as a file"):
        open_recording(tmp_path / "pipe")


def test_frames_are_counted_across_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "CHUNK_ROWS", 1)
    assert open_table(tmp_path, CANONICAL_CSV).estimated_length == 2


def test_missing_cells_affect_only_their_row(tmp_path, caplog):
    first, empty = open_table(tmp_path, "time,id,x,y\n0,a,N/A,0\n0,b,1,1\n,c,2,2\n0.4,,,\n")
    np.testing.assert_equal(first.positions, [[np.nan, 0], [1, 1]])
    assert (empty.stamp, empty.ids) == (0.4, [])
    assert "1 rows have no time" in caplog.text


def test_scenes_are_concatenated_unless_one_is_selected(tmp_path):
    content = "scene,time,id,x,y\nhall,5,a,0,0\nyard,5,a,9,9\nhall,6,a,1,0\n"
    rows = list_detections(open_table(tmp_path, content))
    assert [row[:2] for row in rows] == [(0, "hall/a"), (1, "hall/a"), (101, "yard/a")]
    assert list_detections(open_table(tmp_path, content, scene="yard")) == [(5, "a", 9, 9, "")]
    with pytest.raises(InputError, match="no scene 'roof'"):
        open_table(tmp_path, content, scene="roof")
