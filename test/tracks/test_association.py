import numpy as np

from traj_predictor.tracks.association import Associator


def test_crossing_tracks_keep_their_ids_in_any_detection_order():
    associator, rng, assignments = Associator(0.8), np.random.default_rng(0), set()
    for time in np.arange(0, 4, 0.2):
        positions = np.array([[1.4 * (time - 2.1), 0], [1.4 * (2.1 - time), 0.1]])
        order = rng.permutation(2)
        ids = associator.assign_ids(time, positions[order] + rng.normal(0, 0.02, (2, 2)))
        assignments.add(tuple(np.array(ids)[order.argsort()]))
    assert len(assignments) == 1


def test_coincident_detections_get_distinct_ids():
    associator = Associator(0.8)
    associator.assign_ids(0, np.zeros((1, 2)))
    assert len(set(associator.assign_ids(0.1, np.zeros((3, 2))))) == 3


def test_id_persists_over_a_short_gap_but_not_a_timeout_or_jump():
    associator = Associator(0.8)
    positions = [(0, 0), (0.4, 0.5), (0.8, 1), (1.8, 2.2), (1.9, 9), (9, 9)]
    ids = [associator.assign_ids(time, np.array([[x, 0.0]]))[0] for time, x in positions]
    assert ids == ["auto-1"] * 4 + ["auto-2", "auto-3"]


def test_an_invalid_position_gets_no_id():
    positions = np.array([[np.nan, 0], [1, 1], [np.inf, 0]])
    assert Associator(0.8).assign_ids(0, positions) == ["", "auto-1", ""]
