"""Mutated tables are either read or rejected with InputError."""

import re

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from support.recordings import open_table

from traj_predictor.core.errors import InputError

SAMPLES = [
    ("a.csv", "scene,time,id,x,y,label,observed\nh,0,a,1,2,p,1\nh,0.4,a,1.5,2,p,0\ny,0,b,3,4,,1\n"),
    (
        "a.csv",
        "t;id;x;y;robot_x;robot_y\ns;;mm;mm;m;m\n0,4;a;1.500,5;2000;1;2\n0,8;a;1900;9;;\n",
    ),
    ("a.csv", "time,id,x,y\n2024-01-02 10:00:00.5,a,1,2\n2024-01-02T10:00:01Z,a,1,2\n"),
    ("a.csv", "time,a_x,a_y,b_x,b_y\n10:00:00,1,2,3,4\n10:00:01,1,2,,\n"),
    ("a.txt", "# framerate: 25\n# id frame x/cm y/cm\n1 0 150 200\n1 1 155 200\n"),
    ("biwi_eth.txt", "0\t1\t1.5\t2\n10\t1\t1.9\t2\n10\t2\t5\t5\n"),
    ("gt.txt", "1,1,5,5,2,2,1,1.5,2,0\n2,1,5,5,2,2,1,1.6,2,0\n"),
    ("a.ndjson", '{"scene": {"fps": 2.5}}\n{"track": {"f": 1, "p": 1, "x": 1, "y": 2}}\n'),
    ("a.csv", "timestamp,robot_x,robot_y,robot_yaw_rad,x1,y1\n1000,0,0,0,1,2\n"),
    (
        "a.csv",
        "Format Version,1,Length Units,Meters\n,Type,Bone,Bone,Bone\n,Name,a,a,a\n"
        ",,Position,Position,Position\nFrame,Time,X,Y,Z\n0,0,1,2,3\n1,0.1,1,2,3\n",
    ),
]
TOKENS = [
    *',;\t \n\r"#.-:0\0\u00a0\u0663\u00b2', "", "inf", "-inf", "nan", "1e308", "1e-320",
    "9" * 25, "True", "Total", "x", "id", "time", "frame", "1,000", "\n\n", ",,,",
]  # fmt: skip


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    sample=st.sampled_from(SAMPLES),
    edits=st.lists(
        st.tuples(st.integers(0, 200), st.integers(0, 8), st.sampled_from(TOKENS)),
        min_size=1,
        max_size=4,
    ),
)
def test_mutated_table_is_read_or_rejected(tmp_path_factory, sample, edits):
    name, content = sample
    parts = re.split(r"([,;\t\n ])", content)
    for index, operation, token in edits:
        part = parts[index % len(parts)]
        # Mostly replace a whole cell or separator, which gets past the number parser.
        parts[index % len(parts)] = {0: part + token, 1: token + part, 2: part[:-1]}.get(
            operation, token
        )
    content = "".join(parts)
    directory = tmp_path_factory.getbasetemp() / "fuzz"
    directory.mkdir(exist_ok=True)
    try:
        recording = open_table(directory, content, name, frame_rate=25 * (name == "gt.txt"))
    except InputError:
        return
    observations = list(recording)
    stamps = [observation.stamp for observation in observations]
    assert stamps
    assert np.isfinite(stamps).all()
    assert stamps == sorted(stamps)
    for observation in observations:
        assert observation.positions.shape == (len(observation.ids), 2)
        assert all(isinstance(track_id, str) and track_id for track_id in observation.ids)
