import numpy as np
import pandas as pd
import pytest
from mcap.reader import make_reader
from PIL import Image, ImageSequence
from support.commands import run_command, run_expecting_error

from traj_predictor.io.bags.definitions import parse_typestore
from traj_predictor.io.messages.predictions import forecast_of
from traj_predictor.io.recordings import open_recording, open_with_map, write_recording
from traj_predictor.pipeline import Pipeline
from traj_predictor.simulation.workshop import WorkshopSettings, simulate


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "scene.csv"
    write_recording(simulate(WorkshopSettings(duration=4, people=3)), path)
    return path


def test_output_matches_pipeline_forecast_for_every_message(table, tmp_path):
    out = tmp_path / "forecasts.csv"
    assert "40 forecasts" in run_command("predict", table, "--modes", 2, "--out", out)
    written = pd.read_csv(out)
    assert list(written)[:7] == ["time", "id", "mode", "probability", "ahead", "x", "y"]

    pipeline, paths = Pipeline.load("general", modes=2), []
    for observation in open_recording(table):
        pipeline.take_in(observation)
        paths.append(pipeline.forecast().paths.reshape(-1, 2))
    assert written[["x", "y"]].to_numpy() == pytest.approx(np.concatenate(paths), abs=1e-3)


def test_map_clips_paths_at_walls(tmp_path):
    walk, out, map_yaml = (tmp_path / name for name in ("walk.csv", "out.csv", "map.yaml"))
    walk.write_text("time,id,x,y\n" + "".join(f"{t},a,{t},0.5\n" for t in range(3)))
    (tmp_path / "map.pgm").write_bytes(b"P5 6 1 255\n" + bytes([255, 255, 255, 255, 0, 0]))
    map_yaml.write_text(
        "{image: map.pgm, resolution: 1, origin: [0, 0, 0], occupied_thresh: 0.6, free_thresh: 0.2}"
    )
    max_x = []
    for options in ([], ["--map", map_yaml]):
        run_command("predict", walk, "--model", "kalman", "--out", out, *options)
        max_x.append(pd.read_csv(out)["x"].max())
    assert max_x[1] <= 4 < 6 < max_x[0]


def test_recording_is_not_overwritten(table):
    before = table.read_bytes()
    assert "overwrite" in run_expecting_error("predict", table, "--model", "kalman", "--out", table)
    assert table.read_bytes() == before


def test_failure_preserves_existing_output(table, tmp_path):
    out = tmp_path / "forecasts.csv"
    out.write_text("earlier")
    rows = pd.read_csv(table, dtype={"id": str})
    rows.loc[len(rows) - 1, "id"] = "x" * 300
    rows.to_csv(table, index=False)
    assert "256 bytes" in run_expecting_error(
        "predict", table, "--model", "kalman", "--out", out, "--overwrite"
    )
    assert out.read_text() == "earlier"


def test_bag_contains_tracks_forecasts_markers_and_map(table, tmp_path):
    out, map_yaml = tmp_path / "forecasts.mcap", tmp_path / "map.yaml"
    (tmp_path / "map.pgm").write_bytes(b"P5 2 1 255\n" + bytes([255, 0]))
    map_yaml.write_text(
        "{image: map.pgm, resolution: 1, origin: [-9,0,0], occupied_thresh: 0.6, free_thresh: 0.2}"
    )
    run_command(
        "predict", table, "--model", "kalman", "--map", map_yaml, "--marker-rate", 5, "--out", out
    )
    received = {}
    with out.open("rb") as file:
        for schema, channel, message in make_reader(file).iter_messages():
            store = (
                parse_typestore(schema.data.decode(), schema.name)
                if channel.topic not in received
                else None
            )
            decode, messages = received.setdefault(channel.topic, (store, []))
            messages.append(decode.deserialize_cdr(message.data, schema.name))
    counts = {topic: len(messages) for topic, (_, messages) in received.items()}
    per_frame_counts = dict.fromkeys(["/tf", "/tracked_people", "/predictions"], 40)
    assert counts == per_frame_counts | {"/map": 1, "/prediction_markers": 20}
    assert open_with_map(out)[1].values.tolist() == [[0, 100]]

    forecast = forecast_of(received["/predictions"][1][-2])
    lines = [m for m in received["/prediction_markers"][1][-1].markers if m.ns == "paths"]
    points = np.array([[(point.x, point.y) for point in line.points[1:]] for line in lines])
    assert points == pytest.approx(forecast.paths[:, 0], abs=1e-4)


@pytest.mark.parametrize("suffix", ["gif", "webp"])
def test_animation_covers_selected_interval_in_real_time(table, tmp_path, suffix):
    out = tmp_path / f"walk.{suffix}"
    run_command("predict", table, "--model", "kalman", "--out", out, "--start", 1.9, "--seconds", 1)
    with Image.open(out) as animation:
        frames = [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(animation)]
        animation.seek(1)
        animation.load()
        assert (len(frames), animation.info["duration"]) == (5, 200)
    assert (frames[0] != frames[-1]).mean() > 0.001


def test_animation_without_people_is_rejected(table, tmp_path):
    out = tmp_path / "walk.gif"
    assert "another --start" in run_expecting_error(
        "predict", table, "--model", "kalman", "--out", out, "--start", 60
    )
    assert not out.exists()
