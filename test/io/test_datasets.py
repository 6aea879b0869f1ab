"""Data set readers, checked against independently computed counts and baseline scores."""

import tarfile

import numpy as np
import pandas as pd
import pytest
from support.recordings import list_detections

from traj_predictor.core.errors import InputError
from traj_predictor.io.datasets import atc
from traj_predictor.io.recordings import open_recording, read_rows
from traj_predictor.io.settings import InputSettings

TRAJNET_TRACK = '{"track": {"f": 0, "p": 1, "x": 0, "y": 0}}'


def score_constant_velocity(tables):
    """Windows, ADE and FDE over every gap-free run of 8 + 12 samples that lie 0.4 s apart."""
    windows = []
    for rows in tables:
        rows = rows.sort_values([name for name in ("scene", "id", "time") if name in rows])
        track = rows.groupby([name for name in ("scene", "id") if name in rows]).ngroup()
        is_consecutive = (track.diff() == 0) & ((rows["time"].diff() - 0.4).abs() < 0.02)
        ends = np.flatnonzero(is_consecutive.rolling(19).sum() == 19)
        windows.append((rows["x"] + 1j * rows["y"]).to_numpy()[ends[:, None] + np.arange(-19, 1)])
    paths = np.concatenate(windows)
    predicted = paths[:, 7:8] + (paths[:, 7:8] - paths[:, 6:7]) * np.arange(1, 13)
    errors = np.abs(predicted - paths[:, 8:])
    return len(paths), errors.mean(), errors[:, -1].mean()


@pytest.mark.parametrize(
    ("pattern", "options", "expected"),
    [
        ("eth_ucy/eth/test/*", {}, (364, 1.075, 2.282)),
        ("eth_ucy/univ/test/*", {}, (24334, 0.524, 1.165)),
        ("eth_ucy/original/seq_eth/obsmat*", {}, (2614, 0.678, 1.344)),
        ("eth_ucy/original/seq_hotel/obsmat*", {}, (1197, 0.344, 0.657)),
        ("thor_magni_full/runs/*_SC1*", {}, (45837, 1.105, 2.529)),
        ("thor_magni/challenge/Scenario_5.csv.gz", {}, (502, 0.948, 2.105)),
        ("sdd/ynet_split_metres/test/*", {}, (2829, 0.673, 1.362)),
        ("sdd/ynet_split_pixels/test*", {}, (2829, 0.673, 1.362)),
        ("sdd/ynet_split_pixels/test*", {"metres_per_pixel": 1}, (2829, 19.74, 40.05)),
        ("sdd/trajnet_metres/*", {}, (8985, 0.729, 1.475)),
        ("synthetic_hyang4/test*", {"format": "ethucy", "frame_rate": 2.5}, (300, 2.125, 5.174)),
    ],
)
def test_constant_velocity_scores(data, pattern, options, expected):
    tables = [read_rows(path, InputSettings(**options)) for path in data.glob(pattern)]
    count, *errors = score_constant_velocity(tables)
    assert (count, errors) == (expected[0], pytest.approx(expected[1:], rel=2e-3))


def test_sdd_annotations_are_in_metres_with_classes(data):
    tables = [read_rows(path) for path in data.glob("sdd/annotations/*/*/annotations.txt.gz")]
    bikers = [rows[(rows["label"] == "Biker")] for rows in tables]
    assert sum(rows["id"].nunique() for rows in bikers) == 356  # Two more are always `lost`.
    subsampled = (rows[(rows["time"] * 30).round() % 12 == 0] for rows in bikers)
    assert score_constant_velocity(subsampled) == pytest.approx((3182, 2.442, 5.363), rel=2e-3)


def test_sdd_annotations_require_a_scale(tmp_path):
    path = tmp_path / "annotations.txt"
    path.write_text('0 0 0 10 20 30 0 0 0 "Biker"\n0 0 0 10 20 31 1 0 0 "Biker"\n')
    with pytest.raises(InputError, match="--metres-per-pixel"):
        open_recording(path)
    scaled = open_recording(path, InputSettings(metres_per_pixel=0.1))
    assert list_detections(scaled) == [(1, "0", 0.5, 1, "Biker")]


def test_navwareset_has_robot_pose_in_both_layouts(data, tmp_path):
    rows = read_rows(data / "navwareset/13_robot_and_participants.csv.gz")
    subsampled = rows[pd.factorize(rows["time"])[0] % 4 == 0]
    assert score_constant_velocity([subsampled]) == pytest.approx((3030, 0.505, 1.180), rel=0.01)
    counts = set()
    with tarfile.open(data / "navwareset/selected_tracks.tar.gz") as archive:
        for member in [member for member in archive if member.name.endswith(".csv")][::40]:
            (tmp_path / "track.csv").write_bytes(archive.extractfile(member).read())
            first = next(iter(open_recording(tmp_path / "track.csv")))
            assert first.robot
            counts.add(len(first.ids))
    assert {1, 5} <= counts


def test_jrdb_csv_and_ndjson_match(data):
    table, lines = (
        open_recording(next(data.glob(f"jrdb/*.{end}.gz"))) for end in ("csv", "ndjson")
    )
    assert list_detections(table) == list_detections(lines)
    assert (len(list_detections(table)), round(list_detections(table)[-1][0])) == (6547, 115)


def test_trajnet_primary_track_scores(data):
    path = data / "trajnetpp/biwi_hotel.ndjson.gz"
    rows = read_rows(path)
    frames = (rows["time"] * 25).round()
    primaries = [
        rows[(rows["id"] == str(scene["p"])) & frames.between(scene["s"] + 1, scene["e"])]
        for scene in pd.read_json(path, lines=True)["scene"].dropna()
    ]
    assert score_constant_velocity(primaries) == pytest.approx((229, 0.575, 1.116), rel=2e-3)


@pytest.mark.parametrize(
    ("lines", "expected_error"),
    [
        ([TRAJNET_TRACK, '{"track": {}}'], "line 2"),
        (['{"scene": {"fps": 2.5}}'], "no rows"),
        (['{"scene": {"fps": -1}}', TRAJNET_TRACK], "fps is -1"),
    ],
)
def test_invalid_trajnet_file_is_rejected(tmp_path, lines, expected_error):
    (tmp_path / "a.ndjson").write_text("\n".join(lines))
    with pytest.raises(InputError, match=expected_error):
        open_recording(tmp_path / "a.ndjson")


def test_atc_hour_merges_both_files(data):
    parts = [list_detections(open_recording(path)) for path in data.glob("atc/atc-1024-9_*")]
    assert len(parts) == 2
    assert list_detections(atc.open_hour(data / "atc", 9)) == sorted(parts[0] + parts[1])


def test_original_atc_files_are_in_millimetres_with_a_facing_angle(data, tmp_path):
    path = tmp_path / "atc-20121024.csv"
    path.write_text("1351073960.1,19,-19215,4777,1139.0,589.0,1.0,0.5\n")
    (observation,) = open_recording(path)
    assert (*observation.positions[0], *observation.headings) == pytest.approx(
        (-19.215, 4.777, 0.5)
    )
    rows = read_rows(data / "atc/full_rate_one_person.csv.gz")
    assert (len(rows), "heading" in rows, rows["x"].abs().max() < 60) == (1772, True, True)


def test_thor_tracklets_and_runs(data):
    rows = read_rows(data / "thor/tracklets_test.csv.gz")
    # The reference scores assume uniform steps, but two tracklets contain a 0.2 s step.
    stepped = rows.assign(time=0.4 * rows.groupby("scene").cumcount())
    assert score_constant_velocity([stepped]) == pytest.approx((441, 0.522, 1.207), rel=2e-3)
    assert set(rows["label"]) == {"VISITOR", "WORKER", "INSPECTOR"}
    assert [read_rows(p)["id"].nunique() for p in sorted(data.glob("thor/runs/*.csv"))] == [87, 126]


def test_atc_headings_are_read_with_title_line_and_uppercase_header(tmp_path):
    path = tmp_path / "day.csv"
    path.write_text("One day\nTIME,ID,X,Y,ANGLE OF MOTION,FACING ANGLE\n0,7,1500,-500,0.2,1.5\n")
    (observation,) = open_recording(path)
    assert (observation.positions.tolist(), observation.headings.tolist()) == ([[1.5, -0.5]], [1.5])
