import csv
import dataclasses

import numpy as np
import pytest
from support.recordings import list_detections, make_two_person_recording

from traj_predictor.core.errors import InputError
from traj_predictor.core.observation import Observation, Recording
from traj_predictor.core.pose import IDENTITY, Pose
from traj_predictor.io.forecast_csv import open_forecast_writer
from traj_predictor.io.recordings import check_not_overwriting, open_recording, write_recording
from traj_predictor.pipeline import Pipeline

SPECIAL_IDS = ["=1+1", "'=2", "@a", 'b,"c"', "50%d", "line\nbreak", "Åsa"]


def read_csv_rows(path):
    with path.open(newline="", encoding="utf-8") as text:
        return list(csv.DictReader(text))


def test_table_round_trips_every_field(tmp_path):
    full = Observation(
        0.25,
        ["a", "b"],
        np.array([[1.5, 2], [3, 4]]),
        ["cook", ""],
        ["", "Walk"],
        np.array([0.5, 1]),
        np.array([True, False]),
        np.array([0.5, np.nan]),
        Pose(1, 2, 3),
        Pose(25, 0, 1),
        np.array([[1, 0.5], [np.nan, np.nan]]),
    )
    observations = [full, Observation(0.5, [], np.empty((0, 2)))]
    write_recording(Recording.from_observations("", observations), tmp_path / "a.csv.gz")
    first, second = open_recording(tmp_path / "a.csv.gz")
    np.testing.assert_equal(dataclasses.asdict(first), dataclasses.asdict(full))
    assert (second.stamp, second.ids, second.robot, second.to_site) == (0.5, [], None, None)


def test_formula_ids_are_escaped_and_round_trip(tmp_path):
    recording = Recording.from_observations(
        "", [Observation(1.0, SPECIAL_IDS, np.zeros((7, 2)), ["-x"] * 7, to_site=IDENTITY)]
    )
    write_recording(recording, tmp_path / "a.csv")
    rows = read_csv_rows(tmp_path / "a.csv")
    assert list(rows[0]) == ["time", "id", "x", "y", "label"]
    assert not any(row[name][0] in "=+-@" for row in rows for name in ("id", "label"))
    assert list_detections(open_recording(tmp_path / "a.csv")) == list_detections(recording)


def test_carriage_return_in_id_is_quoted(tmp_path):
    observation = Observation(1.0, ["a\r=1+1"], np.zeros((1, 2)))
    write_recording(Recording.from_observations("", [observation]), tmp_path / "a.csv")
    assert [row["id"] for row in read_csv_rows(tmp_path / "a.csv")] == observation.ids


def test_passes_are_not_interleaved_after_rewind(tmp_path):
    write_recording(
        Recording.from_observations(
            "", [*make_two_person_recording(), *make_two_person_recording()]
        ),
        tmp_path / "a.csv",
    )
    assert [len(observation.ids) for observation in open_recording(tmp_path / "a.csv")] == [2] * 60


@pytest.mark.parametrize("name", ["a.mcap", "a.db3", "a.bag"])
def test_failed_write_keeps_existing_file(tmp_path, name):
    (tmp_path / name).write_text("old")
    with pytest.raises(InputError, match="stamps must be from 0"):
        write_recording(
            Recording.from_observations(
                "", [*make_two_person_recording(), *make_two_person_recording(start=-1)]
            ),
            tmp_path / name,
        )
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("name", "expected_error"),
    [("a.xlsx", "suffix must be"), (".", "exists"), ("no/a.mcap", "not exist")],
)
def test_invalid_output_path_is_rejected(tmp_path, name, expected_error):
    with pytest.raises(InputError, match=expected_error):
        write_recording(make_two_person_recording(), tmp_path / name)


def test_overwriting_any_file_of_input_bag_is_rejected(tmp_path):
    bag = tmp_path / "run"
    write_recording(make_two_person_recording(), bag)
    (bag / "forecasts.csv").touch()
    for bag_path in (bag, bag / "metadata.yaml"):
        check_not_overwriting(bag_path, bag / "forecasts.csv")
        for name in ("run.mcap", "metadata.yaml"):
            with pytest.raises(InputError, match="overwrite the recording"):
                check_not_overwriting(bag_path, bag / name)


def test_forecast_csv_contains_every_step(tmp_path):
    pipeline = Pipeline.load("constant-velocity")
    with open_forecast_writer(tmp_path / "f.csv") as write:
        write(pipeline.update(0.0, [], []))
        pipeline.observe(1.0, SPECIAL_IDS, np.arange(14).reshape(7, 2))
        forecast = pipeline.update(1.4, SPECIAL_IDS, np.arange(14).reshape(7, 2) + 0.3)
        write(
            dataclasses.replace(
                forecast,
                existence_probabilities=np.arange(7) / 8,
                mode_ids=np.arange(7)[:, None] + 3,
            )
        )
    rows = read_csv_rows(tmp_path / "f.csv")
    assert list(rows[0]) == [
        "time",
        "id",
        "mode",
        "probability",
        "ahead",
        "x",
        "y",
        "existence_probability",
        "mode_id",
    ]
    assert list(dict.fromkeys(row["id"] for row in rows)) == [
        "'=1+1",
        "''=2",
        "'@a",
        *SPECIAL_IDS[3:],
    ]
    assert [float(row["ahead"]) for row in rows[:12]] == pytest.approx(forecast.times)
    assert [(float(row["existence_probability"]), int(row["mode_id"])) for row in rows] == [
        (index / 8, index + 3) for index in range(7) for _ in range(12)
    ]
    points = [(float(row["x"]), float(row["y"])) for row in rows]
    np.testing.assert_allclose(points, forecast.paths.reshape(-1, 2), atol=1e-4)
