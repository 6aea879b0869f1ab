import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

pytest.importorskip("traj_predictor.msg")

from ament_index_python.packages import get_package_prefix, get_package_share_directory
from support.live import get_stamp
from traj_predictor.msg import PredictionArray
from visualization_msgs.msg import MarkerArray

from traj_predictor.io.messages.predictions import forecast_of
from traj_predictor.ros.bringup import build_launch_plan

CONFIG = Path(get_package_share_directory("traj_predictor"), "config")


def run_installed_command(*arguments):
    executable = Path(get_package_prefix("traj_predictor"), "bin/traj-predictor")
    subprocess.run([executable, *arguments], check=True)


def start_playback(harness, **arguments):
    """Start the nodes of the launch plan. Return the player process and the prediction list."""
    plan = build_launch_plan(arguments, CONFIG)
    predictions = harness.subscribe(PredictionArray, "playback/predictions")
    for name, parameters in plan.nodes.items():
        if name == "player_node":
            harness.wait_until(lambda: predictions)
        process = harness.start_node(
            name,
            parameters,
            files=plan.parameter_files,
            namespace=plan.namespace,
            remappings=plan.remappings,
        )
    return process, predictions


def test_bag_playback_over_dds_matches_predict_command(harness, data, tmp_path):
    bag, table = tmp_path / "run", tmp_path / "forecasts.csv"
    run_installed_command("convert", next(data.glob("thor_magni_full/runs/*170522_SC3B_R1*")), bag)
    run_installed_command("predict", bag, "--out", table, "--config", CONFIG / "magni.yaml")
    rows = pd.read_csv(table, dtype={"id": str})
    offline = {round(time, 3): group for time, group in rows.groupby("time")}

    _, predictions = start_playback(harness, recording=str(bag), speed="0", markers="false")
    harness.wait_until(lambda: get_stamp(predictions[-1]) >= max(offline) - 1e-3, timeout=300)
    live = [forecast_of(message) for message in predictions if message.status == message.STATUS_OK]
    # The publisher has depth 1, so a stalled subscriber may miss messages.
    assert len(live) > 0.95 * len(offline) > 500
    for forecast in filter(len, live):
        expected, is_valid_mode = offline[round(forecast.stamp, 3)], forecast.probabilities > 0
        expected = expected[
            expected["mode"]
            < expected["id"].map(dict(zip(forecast.ids, is_valid_mode.sum(1), strict=True)))
        ]
        assert list(expected["id"].unique()) == forecast.ids
        np.testing.assert_allclose(
            forecast.paths[is_valid_mode].reshape(-1, 2), expected[["x", "y"]], atol=1e-3
        )
        np.testing.assert_allclose(
            forecast.probabilities[is_valid_mode], expected["probability"][::12], atol=1e-3
        )


def test_demo_publishes_markers_and_stays_in_its_namespace(harness):
    marker_arrays = harness.subscribe(MarkerArray, "playback/prediction_markers")
    start_playback(
        harness, demo="true", topic="/people", predictions_topic="/predictions", tf_topic="/tf"
    )
    harness.wait_until(
        lambda: any("Carrier" in m.text for message in marker_arrays for m in message.markers)
    )

    namespace = f"{harness.namespace}/playback"
    graph = harness.node
    names = ("predictor_node", "marker_node", "player_node")
    # Discovery is asynchronous: messages, node names and topic lists can arrive in that order.
    harness.wait_until(
        lambda: all((n, namespace) in graph.get_node_names_and_namespaces() for n in names)
    )
    queries = (
        graph.get_publisher_names_and_types_by_node,
        graph.get_subscriber_names_and_types_by_node,
    )

    def list_topics():
        return {topic for name in names for query in queries for topic, _ in query(name, namespace)}

    expected = ("clock", "tf", "diagnostics", "map", "prediction_markers")
    harness.wait_until(lambda: {f"{namespace}/{topic}" for topic in expected} <= list_topics())
    assert {t for t in list_topics() if not t.startswith(namespace)} <= {
        "/rosout",
        "/parameter_events",
    }


def test_looped_playback_repeats_forecasts(harness, tmp_path):
    table = tmp_path / "walk.csv"
    table.write_text(
        "time,id,x,y\n" + "".join(f"{10 + s / 2},a,{s / 2},{s * s / 40}\n" for s in range(12))
    )
    _, predictions = start_playback(
        harness, recording=str(table), speed="0", loop="true", markers="false"
    )

    def find_final_forecasts():
        ends = [
            message
            for message in predictions
            if message.status == message.STATUS_OK and get_stamp(message) == 15.5
        ]
        return len(ends) > 1 and ends[:2]

    first, second = map(forecast_of, harness.wait_until(find_final_forecasts))
    np.testing.assert_allclose(second.paths, first.paths, atol=1e-6)
