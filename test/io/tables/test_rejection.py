"""Tables that would be misread, or that exceed a limit, are rejected with the cause."""

import gzip
import io
import sqlite3
import zipfile
from contextlib import closing

import pytest
from support.recordings import list_detections, open_table

from traj_predictor.core.errors import InputError
from traj_predictor.io.recordings import open_recording
from traj_predictor.io.tables import stream


def make_tracks(speeds, spacing, scale=1, template="{time:.1f},{id},{x:.2f},{y:.2f}"):
    """Return 20 s of parallel tracks, `spacing` metres apart, with `scale` units per metre."""
    return "\n".join(
        template.format(
            frame=frame,
            time=frame / 2,
            id=index,
            x=speed * frame / 2 * scale,
            y=index * spacing * scale,
        )
        for frame in range(40)
        for index, speed in enumerate(speeds)
    )


@pytest.mark.parametrize(
    ("speeds", "scale"),
    [([0] * 9 + [1.2], 1000), ([0] * 9 + [1.2], 100), ([0.2] * 3, 100), ([0.5], 100)],
)
def test_slow_or_standing_people_in_mm_or_cm_are_rejected(tmp_path, speeds, scale):
    with pytest.raises(InputError, match="set --unit"):
        open_table(tmp_path, "t,id,x,y\n" + make_tracks(speeds, 1, scale))


def test_highway_traffic_and_tracker_jumps_are_read_as_metres(tmp_path):
    content = "t,id,x,y\n" + make_tracks([30, 32, 35], 4) + "\n20.6,0,9000,0"
    assert len(list_detections(open_table(tmp_path, content))) == 121


@pytest.mark.parametrize("speeds", [[1.2], [1.2, 1.0, 1.1]])
def test_id_before_frame_is_rejected_as_ethucy(tmp_path, speeds):
    options = {"format": "ethucy", "frame_rate": 2}
    assert open_table(tmp_path, make_tracks(speeds, 3, 1, "{frame} {id} {x} {y}"), **options)
    with pytest.raises(InputError, match="columns are swapped"):
        open_table(tmp_path, make_tracks(speeds, 3, 1, "{id} {frame} {x} {y}"), **options)


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        ('t,id,x,y\n0.5,a,"1,500",2\n', "x '1,500' is ambiguous"),
        ("t;id;x;y\n0,5;a;1.500;2\n", "x '1.500' is ambiguous"),
        ("t;id;x;y\n0;a;950;2\n1;a;1.050;2\n", "line 3: x steps from 950 to 1.05"),
        ('t,id,x,y\n800,a,0,0\n"1,200",a,0,0\n', "line 3: time steps from 800 to 1.2"),
        ("t;id;x_cm;y_cm\n0;a;1.250;300\n1;a;1.350;300\n", "thousands"),
        ("t,id,x (px),y (px)\n0,a,1,2\n", "--metres-per-pixel"),
        ("t,id,x,y\n23:59:59,a,1,2\n00:00:00,a,1,2\n", "line 3: .* wrap of the clock"),
        ("t,who,head_x,head_y,foot_x,foot_y\n0,a,1,1,1,1\n0,b,2,2,2,2\n", "no column 'id'"),
        ("t,id,x,y\n0,a,1\0002,2\n", "line 2: NUL"),
        pytest.param(
            "t,id,x,y\n" + make_tracks([1], 1, 1, "1.7E+09,a,{x},0"),
            "all their digits",
            id="rounded times",
        ),
        pytest.param("t,id,x,y\n0," + "a" * 2**21, "limit of 1,000,000 char", id="long line"),
        pytest.param("t,id,x,y" + ",z" * 16_381 + "\n0,a,1,2", "limit of 16,384", id="wide"),
        pytest.param(
            "t,id,x,y\n" + "0," * 10**5 + "\n0" * 10**4, "line 2: more than 4", id="wide row"
        ),
        pytest.param(
            "t,id,x,y" + ",z" * 200 + "\n0,a,1,2" + "\n" * 10**6,
            "far shorter rows",
            id="short rows",
        ),
    ],
)
def test_error_names_cause(tmp_path, content, expected_error):
    with pytest.raises(InputError, match=expected_error):
        open_table(tmp_path, content)


def test_gzip_expansion_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "_GZIP_ALLOWANCE", 0)
    with pytest.raises(InputError, match="limit of 100 times"):
        open_table(tmp_path, gzip.compress(b"t,id,x,y\n" + b"0,a,1,2\n" * 10**5), "a.csv.gz")


def test_binary_file_type_is_named(tmp_path):
    with closing(sqlite3.connect(tmp_path / "run.sqlite")) as database:
        database.execute("CREATE TABLE tracks (x)")
    with pytest.raises(InputError, match="is an SQLite database"):
        open_recording(tmp_path / "run.sqlite")
    for member, expected_error in (("card.json", "is a site, model"), ("xl/a.xml", "workbook")):
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as zip_file:
            zip_file.writestr(member, "")
        with pytest.raises(InputError, match=expected_error):
            open_table(tmp_path, buffer.getvalue())
