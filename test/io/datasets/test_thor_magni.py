"""THÖR-MAGNI's readers and split. Raw files are generated to their documented layout."""

import math
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from traj_predictor.core.errors import InputError
from traj_predictor.io.datasets.thor_magni import ROLES, Run, normalize_role, split
from traj_predictor.io.recordings import open_recording, read_rows
from traj_predictor.io.settings import InputSettings

NAME = "THOR-Magni_170522_SC3A_R1.csv"
RUN = """FILE_ID,170522_SC3A_R1,,
BODY_NAMES,DARKO_Robot,Helmet_1,Helmet_10,LO1,,
BODY_ROLES,Differential-Teleoperated,Carrier-Large Object Leader,Visitors-Group 2,Carried,,
Frame,Time,Helmet_1 - 1 X,Helmet_1 - 1 Y,Helmet_1 - 2 X,Helmet_1 - 2 Y,Helmet_1 Centroid_X,\
Helmet_1 Centroid_Y,Helmet_1 R0,Helmet_1 R1,Helmet_10 Centroid_X,Helmet_10 Centroid_Y,\
LO1 Centroid_X,LO1 Centroid_Y,DARKO_Robot Centroid_X,DARKO_Robot Centroid_Y,Helmet_1 TB3_G2D_X
1,0.01,0,0,0,0,1000,2000,0,1,5000,0,1,1,-1000,500,7
2,0.02,1000,2000,1020,2040,N/A,N/A,N/A,N/A,,,1,1,,,7
2,0.02,1000,2000,1020,2040,N/A,N/A,N/A,N/A,,,1,1,,,7
3,0.03,,,,,1020,2040,1,0,5010,0,1,1,,,7
200,2.00,,,,,1020,2040,1,0,,,1,1,,,7
,,,,,,,,,,,,,,,,7
"""
ACTIONS = f""",File name,qtm_frame_act,ag_id,data_label,Action
0,{NAME},2,Helmet_1,Carrier-LO,Walk
1,{NAME},4,Helmet_1,Carrier-LO,WalkLO
2,another.csv,1,Helmet_10,Visitors-Group2,DrawCard
"""


@pytest.fixture
def run_path(tmp_path):
    (tmp_path / NAME).write_text(RUN)
    (tmp_path / "actions.csv").write_text(ACTIONS)
    return tmp_path / NAME


def test_raw_run_gives_positions_roles_headings_and_robot_pose(run_path):
    first, second, _, _ = open_recording(run_path)
    assert (first.ids, second.ids) == (["Helmet_1", "Helmet_10"], ["Helmet_1"])
    assert (first.labels, first.robot) == (["Carrier-Large Object", "Visitors-Group"], (-1, 0.5, 0))
    np.testing.assert_allclose(first.positions, [[1, 2], [5, 0]])
    np.testing.assert_allclose(second.positions, [[1.01, 2.02]])
    np.testing.assert_allclose(first.headings, [math.pi / 2, math.nan])


def test_empty_role_does_not_shift_other_roles(run_path):
    run_path.write_text(RUN.replace("Differential-Teleoperated", ""))
    assert next(iter(open_recording(run_path))).labels == ["Carrier-Large Object", "Visitors-Group"]


def test_thousands_separators_are_rejected(run_path):
    run_path.write_text(re.sub(r"(\d)(\d{3}),", r'"\1,\2",', RUN))
    with pytest.raises(InputError, match="thousands"):
        open_recording(run_path)


def test_action_applies_only_from_its_frame(run_path):
    settings = InputSettings(actions_file=str(run_path.with_name("actions.csv")))
    actions = [observation.actions for observation in open_recording(run_path, settings)]
    assert actions == [["", ""], ["Walk"], ["Walk", ""], [""]]
    with pytest.raises(InputError, match="no actions for the file"):
        open_recording(run_path.rename(run_path.with_name("renamed.csv")), settings)


@pytest.mark.parametrize(
    ("label", "role"),
    [
        ("Visitors-AloneHRI", "Visitors-Alone HRI"),
        ("Carrier-StorageBinHRI", "Carrier-Storage Bin HRI"),
        ("Carrier-LO", "Carrier-Large Object"),
        ("Visitors-Group3", "Visitors-Group"),
        ("Unknown", ""),
        ("forklift", "forklift"),
    ],
)
def test_normalize_role(label, role):
    assert normalize_role(label) == role


def test_processed_table_gives_helmets_as_people_and_darko_as_robot(tmp_path):
    bodies = {"Helmet_1": "Visitors-Group 2", "LO1": "Carried", "DARKO_Robot": "Teleoperated"}
    lines = [
        f"{0.4 * step:.1f},{1 + 40 * step},{0.25 * step},{y},1.8,{body},{role}\n"
        for y, (body, role) in enumerate(bodies.items())
        for step in range(3)
    ]
    # The robot is missing from the last frame.
    (tmp_path / NAME).write_text("Time,frame_id,x,y,z,ag_id,agent_type\n" + "".join(lines[:-1]))
    observations = list(open_recording(tmp_path / NAME))
    assert [(o.ids, o.labels) for o in observations] == [(["Helmet_1"], ["Visitors-Group"])] * 3
    assert [o.robot for o in observations] == [(0, 2, 0), (0.25, 2, 0), None]


def test_run_name_is_parsed_with_and_without_prefix():
    names = ["THOR-Magni_170522_SC3A_R2.csv", "170522_SC3A_R2.csv.gz", "300422_SC3A_R3.csv"]
    original, shortened, earlier = (Run.from_path(Path(name)) for name in names)
    assert earlier < original == shortened
    assert (shortened.scenario, shortened.number, shortened.has_five_roles) == ("3A", 2, True)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("120522_SC1B_R1", "1205_SC1B"), ("170522_SC3B_R2", "1705_SC3"), ("300922_SC4A_R3", "3009")],
)
def test_map_name(name, expected):
    assert Run.from_path(Path(f"{name}.csv")).map_name == expected


def test_full_dataset_split_and_roles(data):
    parts = split(data / "thor_magni_full")
    assert [len(parts[part]) for part in ("train", "validation", "test")] == [37, 5, 10]
    assert all(path.name.startswith("170522") for path in parts["test"])
    assert set(pd.concat(map(read_rows, parts["test"]))["label"]) == set(ROLES[:5])
