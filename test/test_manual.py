"""The manual's links, commands, snippets and reference tables, on a small simulated workshop."""

import functools
import itertools
import os
import re
import shlex
import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import click
import numpy as np
import pytest
import yaml
from click.testing import CliRunner
from PIL import Image

from traj_predictor.cli.main import main
from traj_predictor.io.recordings import write_recording
from traj_predictor.pipeline import Pipeline
from traj_predictor.ros.bringup import list_launch_arguments
from traj_predictor.ros.settings import NODE_SETTINGS
from traj_predictor.simulation.workshop import WorkshopSettings, simulate

ROOT = Path(__file__).parents[1]
SHIPPED_MODELS = ROOT / "traj_predictor/models/shipped"
PAGES = {
    str(path.relative_to(ROOT)): path.read_text(encoding="utf-8")
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
}
# These need public data, a network, ROS, other topics, a plugin, images or minutes.
# They are only parsed.
PARSE_ONLY = re.compile(
    r"^(benchmark|data fetch|inspect /|train KIND|map (train-parser|parse|transfer))"
    r"|--scheduler|--(published|truth)-topic|vrpn_mocap|--model fan|sc-gan|/data/"
)
SHORT_RUN_OPTIONS = {"train": ["--steps", "2"], "demo": ["--duration", "10"]}
NAV2_YAML = """\
collision_monitor: {ros__parameters: {}}
local_costmap: {local_costmap: {ros__parameters: {}}}
"""
MAP_YAML = """\
image: hall.png
resolution: 0.5
origin: [0, 0, 0]
negate: 0
occupied_thresh: 0.65
free_thresh: 0.2
"""


def find_in_pages(pattern, flags=re.MULTILINE):
    """Return one test parameter for each page with matches: the list of those matches."""
    matches = {name: re.findall(pattern, text, flags) for name, text in PAGES.items()}
    return [pytest.param(found, id=name) for name, found in matches.items() if found]


def list_links(page_name):
    """Return the (path, anchor) of each relative link."""
    page = ROOT / page_name
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page_name])
    return [((page.parent / (path or page.name)).resolve(), anchor) for path, anchor in links]


def parse_command(arguments):
    command, context = main, click.Context(main)
    while isinstance(command, click.Group) and not arguments[0].startswith("-"):
        command = command.get_command(context, arguments.pop(0))
    if arguments != ["--help"]:
        command.make_context("traj-predictor", arguments)


@pytest.fixture(scope="module")
def example_directory(tmp_path_factory):
    """The files that the manual's commands and snippets name."""
    directory = tmp_path_factory.mktemp("manual")
    (directory / "bags").mkdir()
    recording = simulate(WorkshopSettings(duration=50, rate=2.5, people=4))
    bags = ("my_bag", "run.mcap", "other.mcap", "monday.mcap", "shift.mcap", "bags/first.mcap")
    for name in (*bags, "robot_bag", "tuesday.csv", "tracks.csv", "mocap.csv"):
        write_recording(recording, directory / name)
    rows = (
        f"{observation.stamp},{track_id},{1000 * x},{1000 * y}\n"
        for observation in recording
        for track_id, (x, y) in zip(observation.ids, observation.positions, strict=True)
    )
    (directory / "survey.csv").write_text("t,walker,east,north\n" + "".join(rows))
    (directory / "params.yaml").write_text("/**:\n  ros__parameters:\n    modes: 3\n")
    (directory / "nav2_params.yaml").write_text(NAV2_YAML)
    (directory / "hall.yaml").write_text(MAP_YAML)
    Image.new("L", (40, 40), 254).save(directory / "hall.png")
    shutil.copy(SHIPPED_MODELS / "general.model", directory / "mine.model")
    shutil.copy(SHIPPED_MODELS / "magni-navmap.model", directory / "hall.model")
    return directory


@pytest.fixture
def working_directory(example_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(example_directory, tmp_path / "examples"))


@pytest.mark.parametrize("page_name", PAGES)
def test_links_resolve(page_name):
    for path, anchor in list_links(page_name):
        assert path.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_index_pages_link_to_every_page():
    indexes = [name for name in PAGES if name.endswith("README.md")]
    linked = {path for name in indexes for path, _ in list_links(name)}
    assert [name for name in PAGES if (ROOT / name).resolve() not in linked] == ["README.md"]


@pytest.mark.parametrize("lines", find_in_pages(r"^ *traj-predictor (.*)"))
def test_commands_run(lines, working_directory):
    pytest.importorskip("torch")
    for line in lines:
        arguments = list(itertools.takewhile(">".__ne__, shlex.split(line, comments=True)))
        if PARSE_ONLY.search(line):
            parse_command(arguments)
        else:
            arguments += SHORT_RUN_OPTIONS.get(arguments[0], [])
            result = CliRunner().invoke(main, arguments, catch_exceptions=False)
            assert result.exit_code == 0, result.output
            assert result.stdout


@pytest.mark.parametrize(
    "lines", find_in_pages(r"ros2 launch traj_predictor magni\.launch\.py ([^#\n]*)")
)
def test_launch_arguments_exist(lines):
    specs = {spec.name: spec for spec in list_launch_arguments()}
    for name, value in re.findall(r"(\w+):=([^\s`]+)", " ".join(lines)):
        specs[name].validate_value(value)


@pytest.mark.parametrize(
    "snippets", find_in_pages(r"```python\n(?!import rclpy)(.*?)```", re.DOTALL)
)
def test_snippets_run(snippets, working_directory):
    pipeline = Pipeline.load("magni-smemo")
    forecast = pipeline.update(time.time(), ["a", "b"], np.eye(2))
    namespace = {"pipeline": pipeline, "forecast": forecast}
    if "(message)" in "".join(snippets):
        pytest.importorskip("traj_predictor.msg")
        from rclpy.clock import Clock
        from support.live import make_prediction_array

        namespace |= {
            "message": make_prediction_array(forecast, "odom"),
            "node": SimpleNamespace(get_clock=Clock),
            "paths": np.zeros((1, 3, 2)),
            "times": np.array([0.2, 0.4, 0.6]),
        }
    for snippet in snippets:
        exec(snippet, namespace)


@pytest.mark.parametrize("node_name", NODE_SETTINGS)
def test_parameter_file_lists_every_default(node_name):
    blocks = re.findall(r"```yaml\n(.*?)```", PAGES["docs/parameters.md"], re.DOTALL)
    actual = yaml.safe_load("".join(blocks))[f"/**/{node_name}"]["ros__parameters"]
    expected = {
        name: list(value) or [""] if isinstance(value, tuple) else value
        for name, value in vars(NODE_SETTINGS[node_name]()).items()
    }
    # A copied block overrides config/magni.yaml, so it must repeat that file's values.
    launch_defaults = yaml.safe_load((ROOT / "config/magni.yaml").read_bytes())["/**"]
    expected |= {
        name: value
        for name, value in launch_defaults["ros__parameters"].items()
        if name in expected
    }
    assert actual == expected
    # ROS rejects 1 for a parameter that is declared as 1.0.
    assert [name for name in expected if type(actual[name]) is not type(expected[name])] == []


@pytest.mark.parametrize("path", sorted(ROOT.glob("msg/*.msg")), ids=lambda path: path.stem)
def test_message_reference_lists_every_field(path):
    page, definition = PAGES["docs/messages.md"], path.read_text()
    section = re.search(rf"^#+ {path.stem}\n(.*?)^#", page, re.MULTILINE | re.DOTALL)[1]
    actual = re.findall(r"^\| `(\w+)` \| `([^`]+)`", section, re.MULTILINE)
    fields = re.findall(r"^([\w/\[\]]+) ([a-z_]+)", definition, re.MULTILINE)
    assert actual == [(name, field_type) for field_type, name in fields]
    for constant, value in re.findall(r"^\w+ ([A-Z_]+)=(\d+)", definition, re.MULTILINE):
        assert f"`{constant}` ({value})" in page


def test_example_publisher_sends_tracks(monkeypatch):
    messages = pytest.importorskip("traj_predictor.msg")
    import rclpy

    monkeypatch.setenv("ROS_DOMAIN_ID", str(40 + os.getpid() % 60))
    if os.environ.get("ROS_DISTRO") == "humble":
        monkeypatch.setenv("ROS_LOCALHOST_ONLY", "1")
    received = rclpy.Future()

    def spin_until_received(node):
        message_type = messages.TrackedPersonArray
        node.create_subscription(message_type, "tracked_people", received.set_result, 1)
        rclpy.spin_until_future_complete(node, received, timeout_sec=60)
        node.destroy_node()

    init = functools.partial(rclpy.init, args=["--ros-args", "-r", f"__ns:=/test_{os.getpid()}"])
    monkeypatch.setattr(rclpy, "init", init)
    monkeypatch.setattr(rclpy, "spin", spin_until_received)
    snippet = re.search(r"```python\n(import rclpy.*?)```", PAGES["docs/trackers.md"], re.DOTALL)[1]
    try:
        exec(snippet, {})
    finally:
        rclpy.try_shutdown()
    assert received.result().header.frame_id == "odom"
    assert [person.id for person in received.result().people] == ["7"]
