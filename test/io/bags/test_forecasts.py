import json
import sqlite3
from contextlib import closing

import pytest
from support.commands import run_command
from support.recordings import list_detections, make_two_person_recording

from traj_predictor.io.recordings import open_recording, write_recording


def test_forecast_db3_contains_tracks_and_matches_model_scores(tmp_path):
    recording, table, output_path = (
        make_two_person_recording(start=0),
        tmp_path / "walk.csv",
        tmp_path / "forecasts.db3",
    )
    write_recording(recording, table)
    run_command("predict", table, "--model", "kalman", "--marker-rate", 5, "--out", output_path)

    query = "SELECT name, count(*) FROM messages JOIN topics ON topics.id = topic_id GROUP BY name"
    with closing(sqlite3.connect(output_path)) as database:
        counts = dict(database.execute(query))
    per_frame_counts = dict.fromkeys(["/tf", "/tracked_people", "/predictions"], 30)
    assert counts == per_frame_counts | {"/prediction_markers": 15}
    assert sorted(tmp_path.iterdir()) == [output_path, table]
    assert list_detections(open_recording(output_path)) == list_detections(recording)

    models = json.loads(run_command("evaluate", output_path, "--model", "kalman", "--json"))[
        "models"
    ]
    for name in ("windows", "ade", "nll"):
        assert models["published"]["all"][name] == pytest.approx(
            models["kalman"]["all"][name], 1e-3
        )
