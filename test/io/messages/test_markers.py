import dataclasses
import itertools

import numpy as np
import pytest
from support.forecasts import make_straight_forecast

from traj_predictor.io.messages.markers import MarkerBuilder, MarkerSettings


def build_markers(forecast, namespace):
    markers = MarkerBuilder(MarkerSettings()).build_markers(forecast)
    return [marker for marker in markers if marker.namespace == namespace]


def test_labels_of_a_group_are_all_shown_and_do_not_overlap():
    group = make_straight_forecast([(0, 0), (0.5, 0), (0.2, 0.3), (-0.4, 0.1)], np.zeros((4, 2)))
    labels = build_markers(group, "labels")
    assert [label.text for label in labels] == group.ids
    for first, second in itertools.combinations(labels, 2):
        size, (dx, dy) = first.scale[2], np.abs(np.subtract(first.pose, second.pose)[:2])
        assert dy >= size or dx >= 0.5 * size * len(first.text)


def test_label_shows_the_next_actions_and_a_short_id():
    actions = np.array([["Walk"] * 3 + ["Pick"] * 6 + ["Walk"] * 3], object)
    forecast = dataclasses.replace(
        make_straight_forecast([0, 0], [1, 0]),
        ids=["0" * 26 + "abcdef"],
        extras={"actions": actions},
    )
    assert build_markers(forecast, "labels")[0].text == "..0000abcdef\nWalk > Pick"


@pytest.mark.parametrize("namespace", ["people", "paths", "history", "uncertainty"])
def test_opacity_follows_the_existence_probability(namespace):
    certain = make_straight_forecast([0, 0], [1, 0])
    doubtful = dataclasses.replace(certain, existence_probabilities=np.array([0.25]))
    alphas = [build_markers(forecast, namespace)[0].rgba[3] for forecast in (certain, doubtful)]
    assert alphas[1] == pytest.approx(0.4 * alphas[0])
