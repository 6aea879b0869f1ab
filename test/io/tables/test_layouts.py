"""Layouts that other programs export. All of them encode `EXPECTED`."""

import math

import pytest
from support.recordings import list_detections, open_table

from traj_predictor.core.errors import InputError

EXPECTED = [(0, "1", 1.5, 2, ""), (0, "2", 3, 4, ""), (0.5, "1", 2, 2, "")]
ROWS = "0,1,1.5,2\n0,2,3,4\n0.5,1,2,2\n"
CENTIMETRE_ROWS = "1 0 150 200 170\n2 0 300 400 170\n1 8 200 200 170\n"
MOT_ROWS = "0,1,1,0,1,2,1,1.5,2,0\n0,2,2,0,2,4,1,3,4,0\n0,3,0,0,1,1,0,9,9,0\n8,1,1,0,2,2,1,2,2,0\n"
MOTIVE = """Format Version,1.23,Length Units,Millimeters

,Type,Rigid Body,Rigid Body,Rigid Body,Rigid Body,Bone,Bone,Bone,Bone,Marker
,Name,1,1,1,1,2:Hip,2:Hip,2:Hip,2:Head,1:Marker1
,ID,A,A,A,A,B,B,B,C,D
,,Rotation,Position,Position,Position,Position,Position,Position,Position,Position
Frame,Time (Seconds),X,X,Y,Z,X,Y,Z,X,X
0,0,0,1500,1700,-2000,3000,900,-4000,9,9
1,0.5,0,2000,1700,-2000,,,,,
"""


@pytest.mark.parametrize(
    "content",
    [
        't,id,x,y\n"ms","","[cm]",centimetres\n0,1,150,200\n0,2,300,400\n500,1,200,200\n',
        "# framerate: 16 fps\n# id frame x/cm y/cm z/cm\n" + CENTIMETRE_ROWS,
        "#framerate: 16,0\n\n#PersID\tFR\tX (cm)\tY (cm)\tZ\n# comment\n" + CENTIMETRE_ROWS,
        "time [s] id x [m] y [m]\n" + ROWS.replace(",", " "),
        "time id x y export\ntime,id,x,y\n" + ROWS,
        "\ufeff\ufeffTi\u200bme (sec),trackId,\uff38\u00a0in metres,<PosY>\n" + ROWS,
        "time (\u00b5s),id,x,y\n" + ROWS.replace("0.5", "500000"),
        "time,id,x',x,y\n0,1,9,1.5,2\n0,2,9,3,4\n0.5,1,9,2,2\n",
        "time,id,x,y\n0:00:00,1,1.5,2\n00:00.0,2,3,4\n00:00:00.5,1,2,2\n",
        "time\t1 X\t1 Y\t2 X\t2 Y\n0\t1.5\t2\t3\t4\n0.5\t2\t2\n",
        "time,1 X,1 Y,x2,y2,vel_x,vel_y\n0,1.5,2,3,4,9,9\n0.5,2,2,,,9,9\n",
        'time,id,x_mm,y_mm\n0,1,"1,500.0",2 000\n0,2,"3,000",4\'000\n0.5,1,"2,000",2000\n',
        "time;id;x_mm;y_mm\n0;1;1.500,0;2000\n0;2;3.000;4000\n0,5;1;2.000;2000\n",
        pytest.param(f"time,id,x,y\n{ROWS}".replace("\n", "," * 16380 + "\n"), id="padded"),
    ],
)
def test_layout_is_read_with_no_settings(tmp_path, content):
    assert list_detections(open_table(tmp_path, content)) == EXPECTED


@pytest.mark.parametrize(
    "row",
    [
        "Total,0.5,,6.5,8",
        "Total,0.5,4,6.5,8",
        "Kokku,0.5,,6.5,8",
        "Kokku,0.5,,,",
        "hall Total,,,6.5,8",
        ",Average,,2.1,2.6",
        ",0.5,Sum,6.5,8",
        "scene,time,id,x,y",
        "Exported by Anna",
    ],
)
def test_summary_row_changes_no_id_or_time(tmp_path, row):
    rows = [f"hall,{line}" for line in ROWS.splitlines()]
    recording = open_table(tmp_path, "\n".join(["scene,time,id,x,y", *rows, row]))
    assert list_detections(recording) == EXPECTED
    assert len(list(recording)) == 2


def test_max_is_a_valid_id(tmp_path):
    assert list_detections(open_table(tmp_path, "id,t,x,y\nMax,0,1,2\n")) == [(0, "Max", 1, 2, "")]


def test_angles_in_degrees_and_lengths_in_feet_are_converted(tmp_path):
    (observation,) = open_table(tmp_path, "t,id,x (ft),y,head_yaw [°]\n0,a,10,0,90\n")
    assert observation.positions[0] == pytest.approx([3.048, 0])
    assert observation.headings[0] == pytest.approx(math.pi / 2)


def test_numbered_columns_read_headerless_file(tmp_path):
    options = {"columns": "id=1,frame=2,x=3,y=4", "frame_rate": 16, "unit": "cm"}
    assert list_detections(open_table(tmp_path, CENTIMETRE_ROWS, **options)) == EXPECTED


def test_empty_id_setting_reads_one_track(tmp_path):
    recording = open_table(tmp_path, "t,x,y\n0,1.5,2\n0.5,2,2\n", columns="id=")
    assert list_detections(recording) == EXPECTED[::2]


@pytest.mark.parametrize("options", [{}, {"metres_per_pixel": 1}])
def test_mot_file_gives_world_coordinates_or_box_bottoms(tmp_path, options):
    (tmp_path / "gt").mkdir()
    with pytest.raises(InputError, match="set --frame-rate"):
        open_table(tmp_path / "gt", MOT_ROWS, "gt.txt", **options)
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nframeRate=16\n")
    assert list_detections(open_table(tmp_path / "gt", MOT_ROWS, "gt.txt", **options)) == EXPECTED


@pytest.mark.parametrize("row", ["1,1,5,5,2,2,1,-1,-1,-1", "1,1,5,5,2,2,1,1,0.5"])
def test_mot_file_without_world_coordinates_is_rejected(tmp_path, row):
    with pytest.raises(InputError, match="no world coordinates"):
        open_table(tmp_path, row, "gt.txt", frame_rate=25)


def test_motive_export_gives_rigid_bodies_and_root_bones(tmp_path):
    assert list_detections(open_table(tmp_path, MOTIVE)) == EXPECTED


def test_motive_export_with_z_up_is_detected(tmp_path):
    header = MOTIVE[: MOTIVE.index("0,0,0,1500")]
    content = header + "0,0,0,1500,2000,1700,3000,4000,1600\n1,0.5,0,2000,2000,1700\n"
    assert list_detections(open_table(tmp_path, content)) == EXPECTED


def test_composed_and_decomposed_accents_are_one_id(tmp_path):
    recording = open_table(tmp_path, "t,id,x,y\n0,\u00e9,0,0\n1,e\u0301,0,0\n")
    assert [observation.ids for observation in recording] == [["\u00e9"]] * 2
