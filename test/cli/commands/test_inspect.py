import re
import shlex

import numpy as np
import pytest
from click.testing import CliRunner
from support.bags import write_messages
from support.messages import make_classes_message, make_tf_message, make_tracks_message
from support.recordings import make_two_person_recording

from traj_predictor.cli.main import main
from traj_predictor.io.recordings import write_recording
from traj_predictor.io.tf_buffer import Transform
from traj_predictor.ros.bringup import list_launch_arguments


def invoke_cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def inspect_bag(
    directory, frame="odom", *, noise=0.0, scale=1.0, churn=0, delay=0.0, extra=(), **fields
):
    """Run `inspect` on a bag with one person at 10 Hz for 20 s, and return the output."""
    rng, messages = np.random.default_rng(0), list(extra)
    for step in range(200):
        position = (scale * (np.array([step / 10, 0]) + rng.normal(0, noise, 2))).tolist()
        people = {f"p{step // churn if churn else 0}": position}
        stamp = 10 + step / 10
        messages.append(
            ("/r1/people", stamp + delay, make_tracks_message(stamp, people, frame, **fields))
        )
    result = invoke_cli(
        "inspect", write_messages(directory / "my run.mcap", messages), "--model", "kalman"
    )
    assert result.exit_code == 0
    return result.output


def parse_launch_arguments(output):
    arguments = dict(word.split(":=") for word in shlex.split(output.splitlines()[-1])[4:])
    assert set(arguments) <= {spec.name for spec in list_launch_arguments()}
    return arguments


def test_valid_bag_is_described_with_launch_command(tmp_path):
    links = [("odom", "base_link"), ("base_link", "laser")]
    extra = [("/r1/tf_static", 1, make_tf_message(0, *link, Transform())) for link in links]
    output = inspect_bag(tmp_path, "laser", noise=0.03, extra=extra, label="person")
    assert not re.search("doubtful|wrong", output)
    for expected in ("TrackedPersonArray", "laser -> base_link -> odom", "10 Hz", "simulated time"):
        assert expected in output
    assert float(re.search(r"about (\S+) cm", output)[1]) == pytest.approx(3, abs=0.5)
    assert parse_launch_arguments(output) == {
        "model": "kalman",
        "topic": "/r1/people",
        "tf_topic": "/r1/tf",
        "use_sim_time": "true",
    }


@pytest.mark.parametrize(
    ("fault", "report"),
    [
        ({"frame": "laser"}, "frames +wrong +TF does not connect 'laser' to 'odom'"),
        ({"scale": 1000}, "units +wrong"),
        ({"noise": 0.2}, "noise +doubtful"),
        ({"churn": 5}, "id churn +doubtful"),
        ({"delay": 1e6}, "clock +doubtful.*different clocks"),
        ({"label": "15"}, "unmapped labels +doubtful +15"),
        (
            {"extra": [("/person_classes", 9, make_classes_message(9, {"id": "9"}))]},
            "no track has the ids 9",
        ),
    ],
)
def test_faults_are_reported(tmp_path, fault, report):
    assert re.search(report, inspect_bag(tmp_path, **fault))


@pytest.mark.parametrize(("frame", "suggested"), [("map", "map"), ("laser", None)])
def test_only_world_frame_is_suggested_as_fixed_frame(tmp_path, frame, suggested):
    assert parse_launch_arguments(inspect_bag(tmp_path, frame)).get("fixed_frame") == suggested


def test_low_rate_table_is_reported(tmp_path):
    write_recording(make_two_person_recording(rate=0.5), tmp_path / "a.csv")
    output = invoke_cli("inspect", tmp_path / "a.csv", "--model", "kalman", "--unit", "m").output
    assert re.search("rate +doubtful +0.5 Hz", output)
    assert parse_launch_arguments(output)["recording"] == str(tmp_path / "a.csv")
    assert parse_launch_arguments(output)["unit"] == "m"


def test_model_is_described_and_missing_file_is_reported(tmp_path):
    assert re.search("kind +kalman", invoke_cli("inspect", "kalman").output)
    for name in ("absent.model", "absent.csv"):
        result = invoke_cli("inspect", tmp_path / name, "--model", "kalman")
        assert (result.exit_code, len(result.output.splitlines())) == (1, 1)
        assert name in result.output
