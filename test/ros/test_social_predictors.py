"""The shipped SMEMO, DAG-Net and MG-GAN in the node."""

import numpy as np
import pytest

pytest.importorskip("traj_predictor.msg")

from support.live import PredictorClient, make_tracks
from visualization_msgs.msg import Marker, MarkerArray

from traj_predictor.core.forecast import Source
from traj_predictor.pipeline import Pipeline

HEAD_ON_ENCOUNTER = [{"a": (0.4 * step, 0.0), "b": (7 - 0.4 * step, 0.5)} for step in range(8)]


def check_node_matches_pipeline(harness, model, is_ready=lambda: True):
    """Return the node's last forecast, and that of an in-process pipeline on the same tracks."""
    node = PredictorClient(
        harness, model=model, site="thor-magni", site_frame="odom", modes=5
    ).connect()
    harness.wait_until(is_ready)
    pipeline, start = Pipeline.load(model, modes=5), round(node.now)
    for step, positions in enumerate(HEAD_ON_ENCOUNTER):
        published = node.request_forecast(make_tracks(start + 0.4 * step, positions))
        expected = pipeline.update(published.stamp, list(positions), list(positions.values()))
    assert set(published.sources) == {Source.MODEL}
    for name in ("paths", "probabilities", "covariances"):
        np.testing.assert_allclose(getattr(published, name), getattr(expected, name), atol=1e-3)
    return published, expected


def test_smemo_influence_is_drawn_in_both_directions(harness):
    harness.start_node("marker_node")
    marker_arrays = harness.subscribe(MarkerArray, "prediction_markers")
    # The last forecast is not latched, so wait until the idle node's messages reach this test.
    check_node_matches_pipeline(harness, "magni-smemo", lambda: marker_arrays)

    def get_arrows(markers):
        arrow_markers = [
            marker for marker in markers if (marker.ns, marker.action) == ("influence", Marker.ADD)
        ]
        return {
            tuple((round(end.x, 2), round(end.y, 2)) for end in marker.points)
            for marker in arrow_markers
        }

    a, b = (2.8, 0.0), (4.2, 0.5)
    harness.wait_until(
        lambda: any(get_arrows(array.markers) == {(a, b), (b, a)} for array in marker_arrays)
    )


def test_dagnet_samples_match_between_node_and_pipeline(harness):
    check_node_matches_pipeline(harness, "magni-dagnet")


def test_mggan_publishes_generator_index_of_each_mode(harness):
    published, expected = check_node_matches_pipeline(harness, "magni-mggan")
    np.testing.assert_array_equal(published.extras["clusters"], expected.extras["clusters"])
