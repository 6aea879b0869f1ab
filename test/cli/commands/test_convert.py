import resource
import signal

import numpy as np
import pytest
from support.bags import write_messages
from support.commands import run_command, run_expecting_error
from support.messages import make_tracks_message
from support.recordings import list_detections, make_two_person_recording

from traj_predictor.cli.commands import convert
from traj_predictor.core.observation import Observation, Recording
from traj_predictor.io.recordings import open_recording, write_recording


def test_convert_round_trips_and_does_not_overwrite_source(tmp_path):
    write_recording(make_two_person_recording(), tmp_path / "a.csv")
    assert "30 frames" in run_command("convert", tmp_path / "a.csv", tmp_path / "bag")
    run_command("convert", tmp_path / "bag", tmp_path / "b.csv")
    for source, out in (("b.csv", "b.csv"), ("bag", "bag/bag.mcap")):
        assert "being read" in run_expecting_error("convert", tmp_path / source, tmp_path / out)
    assert list_detections(open_recording(tmp_path / "b.csv")) == list_detections(
        make_two_person_recording()
    )


def test_repeated_topic_option_and_parameter_file_select_several_topics(tmp_path):
    messages = [(topic, 1, make_tracks_message(1, {"7": (0, 0)})) for topic in ("/a", "/b", "/c")]
    bag, config = write_messages(tmp_path / "a.mcap", messages), tmp_path / "a.yaml"
    config.write_text("/**: {ros__parameters: {topic: '/a,/b'}}")
    for index, options in enumerate([("--topic", "/a", "--topic", "/b"), ("--config", config)]):
        run_command("convert", bag, output := tmp_path / f"{index}.csv", *options)
        assert [row[1] for row in list_detections(open_recording(output))] == ["/a/7", "/b/7"]


@pytest.mark.parametrize("name", ["b.csv", "b.csv.gz", "b.mcap"])
@pytest.mark.parametrize("arguments", ["convert a.csv", "predict a.csv --model kalman --out"])
def test_existing_recording_is_replaced_only_with_overwrite(tmp_path, monkeypatch, name, arguments):
    monkeypatch.chdir(tmp_path)
    write_recording(make_two_person_recording(3), "a.csv")
    write_recording(make_two_person_recording(5), name)
    original = (tmp_path / name).read_bytes()
    assert "pass --overwrite" in run_expecting_error(*arguments.split(), name)
    assert (tmp_path / name).read_bytes() == original
    run_command(*arguments.split(), name, "--overwrite")
    assert (tmp_path / name).read_bytes() != original


def test_forecast_table_is_replaced_without_overwrite(tmp_path):
    for frame_count in (3, 4):
        write_recording(make_two_person_recording(frame_count), tmp_path / "a.csv")
        arguments = tmp_path / "a.csv", "--model", "kalman", "--out", tmp_path / "f.csv"
        assert f"{frame_count} forecasts" in run_command("predict", *arguments)


@pytest.mark.parametrize("name", ["b.csv", "b.mcap", "bag"])
def test_sigterm_leaves_no_partial_output(tmp_path, monkeypatch, name):
    def iter_until_terminated():
        yield from make_two_person_recording(3)
        if list(tmp_path.glob(".*")):
            assert signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
            signal.raise_signal(signal.SIGTERM)

    (tmp_path / "a.csv").touch()
    monkeypatch.setattr(convert, "open_recording", lambda *_: Recording("a", iter_until_terminated))
    # Other tests may leave a handler installed.
    previous_handler = signal.signal(signal.SIGTERM, signal.SIG_DFL)
    try:
        line = run_expecting_error("convert", tmp_path / "a.csv", tmp_path / name)
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    assert "terminated by SIGTERM" in line
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


@pytest.mark.parametrize("name", ["b.csv", "b.mcap", "b.db3", "b.bag", "bag"])
def test_failed_write_is_reported_in_one_line(tmp_path, name):
    write_recording(make_two_person_recording(), tmp_path / "a.csv")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        line = run_expecting_error("convert", tmp_path / "a.csv", tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"{tmp_path / name}: " in line
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


def test_bag_output_reports_omitted_values_and_has_no_extrapolated_position(tmp_path, caplog):
    observations = [
        Observation(
            stamp,
            ["a", "b"],
            np.array([[stamp, 0.0], [stamp, 5.0]]),
            labels=["adult", "adult"],
            confidences=np.array([0.5, 0.8]),
            observed=np.array([True, stamp == 1]),
            headings=np.array([0.5, np.nan]),
            velocities=np.array([[1.0, 0.0], [np.nan, np.nan]]),
        )
        for stamp in (1.0, 1.4, 1.8)
    ]
    write_recording(Recording.from_observations("a", observations), tmp_path / "a.csv")
    run_command("convert", tmp_path / "a.csv", tmp_path / "b.mcap")
    (message,) = caplog.messages
    assert (
        "(velocities: 3, label confidences: 6, head orientations: 3, extrapolated positions: 2)"
        in message
    )
    actual_ids = [list(observation.ids) for observation in open_recording(tmp_path / "b.mcap")]
    assert actual_ids == [["a", "b"], ["a"], ["a"]]

    caplog.clear()
    run_command("convert", tmp_path / "a.csv", tmp_path / "c.csv")
    run_command("convert", tmp_path / "b.mcap", tmp_path / "d.mcap")
    assert caplog.messages == []
