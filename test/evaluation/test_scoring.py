import json
import math

import numpy as np
import pytest

from traj_predictor.core.forecast import Forecast, Source
from traj_predictor.core.windows import Windows
from traj_predictor.evaluation.matching import match_by_id, stack_forecasts
from traj_predictor.evaluation.metrics import compute_min_ade_fde, detect_collisions
from traj_predictor.evaluation.scoring import score_forecasts

TIMES = np.array([1.0, 2.0])
UNOBSERVED = (np.nan, np.nan)


def score(windows, times, singles, ranked):
    stacked = stack_forecasts(singles, ranked, times)
    return score_forecasts(windows, times, stacked, match_by_id(stacked, windows)).scores


def make_windows(futures, labels=None):
    paths = np.array([[(0, 0), (0, 0), *future] for future in futures], float)
    windows = Windows.from_paths(paths, history=2, step=1, labels=labels)
    windows.scenes = np.zeros(len(windows), int)
    return windows


def make_forecast(paths_by_id, probabilities=(1,)):
    paths = np.array(list(paths_by_id.values()), float)
    count = len(paths)
    return Forecast(
        0.0,
        list(paths_by_id),
        TIMES,
        np.zeros((count, 2)),
        paths,
        np.tile(np.array(probabilities, float), (count, 1)),
        np.broadcast_to(np.eye(2), (*paths.shape, 2)),
        np.full(count, Source.MODEL),
        [""] * count,
        np.zeros(count),
    )


@pytest.fixture
def two_people():
    """Person 0 is best served by mode 0 in ADE and mode 1 in FDE; person 1 by mode 1 in both."""
    windows = make_windows([[(1, 0), (2, 0)], [(1, 10), (2, 10)]], ["a", "b"])
    single = make_forecast({"1": [[(1, 13), (2, 14)]], "0": [[(1, 1), (2, 2)]]})
    ranked = make_forecast(
        {
            "1": [[(1, 14), (2, 16)], [(1, 11), (2, 11)]],  # errors 4, 6 and 1, 1
            "0": [[(1, 0), (2, 2)], [(1, 3), (2, 1)]],  # errors 0, 2 and 3, 1
        },
        probabilities=(0.75, 0.25),
    )
    return score(windows, TIMES, [single], [ranked])


def test_two_people_match_manual_calculation(two_people):
    def compute_expected_nll(first, second):
        density = 0.75 * math.exp(-(first**2) / 2) + 0.25 * math.exp(-(second**2) / 2)
        return -math.log(density / (2 * math.pi))

    assert two_people.modes == 2
    assert two_people.summary() == pytest.approx(
        {
            "unreached_steps": 0,
            "windows": 2,
            "no_forecast": 0,
            "no_future": 0,
            "ade": (1.5 + 3.5) / 2,
            "fde": (2 + 4) / 2,
            "min_ade": (1 + 1) / 2,
            "min_fde": (1 + 1) / 2,
            "joint_ade": (2 + 1) / 2,
            "joint_fde": (1 + 1) / 2,
            "nll": (
                compute_expected_nll(0, 3)
                + compute_expected_nll(2, 1)
                + compute_expected_nll(4, 1)
                + compute_expected_nll(6, 1)
            )
            / 4,
            "coverage": 1,
            "collision_rate": 0,
            "true_collision_rate": 0,
            "fallback_share": 0,
            "top_rank_probability": 0.75,
            "top_rank_closest": 0.5,
        }
    )
    assert two_people.summary("b")["ade"] == 3.5
    assert [step["min_fde"] for step in two_people.by_horizon()] == [0.5, 1]


def test_truncated_tracks_and_missing_forecasts_are_counted():
    complete, short = [(1, 0), (2, 0)], [(1, 0), UNOBSERVED]
    windows = make_windows([complete, short, [UNOBSERVED, UNOBSERVED], complete, complete])
    forecast = make_forecast(
        {
            "0": [[(1, 1), (2, 3)]],
            "1": [[(1, 5), (99, 99)]],
            "2": [[(99, 99), (99, 99)]],
            "4": [[UNOBSERVED, UNOBSERVED]],
        }
    )
    scores = score(windows, TIMES, [forecast], [forecast])
    actual = scores.summary()
    assert (actual["windows"], actual["no_forecast"], actual["no_future"]) == (2, 2, 1)
    assert (actual["ade"], actual["fde"]) == (((1 + 5) / 2 + 3) / 2, 3)
    assert actual["coverage"] == pytest.approx(1 / 3)
    assert scores.summary(complete=True)["ade"] == 2
    assert [(s["share_scored"], s["fde"]) for s in scores.by_horizon()] == [(0.4, 3), (0.2, 3)]


def test_errors_do_not_decrease_when_tracks_are_truncated():
    """Every person is scored twice: in full, and either in full again or for one step only."""
    rng = np.random.default_rng(0)
    futures, paths = rng.normal(size=(50, 2, 2)), rng.normal(size=(50, 4, 2, 2)) * [[1], [3]]
    forecast = make_forecast(dict(zip(map(str, range(50)), paths, strict=True)), [0.25] * 4)
    truncated_futures = futures * [[1], [np.nan]]
    full, truncated = (
        score(make_windows(values), TIMES, [forecast], [forecast])
        for values in (futures, truncated_futures)
    )
    min_ade, min_fde = compute_min_ade_fde(paths, futures)
    assert full.summary()["min_ade"] == pytest.approx(min_ade.mean())
    assert full.summary()["min_fde"] == pytest.approx(min_fde.mean())
    for name in ("ade", "fde", "min_ade", "min_fde", "joint_ade", "joint_fde", "nll"):
        assert (full + truncated).summary()[name] == pytest.approx(full.summary()[name])
    assert truncated.summary()["unreached_steps"] == 1


def test_standing_people_are_excluded_from_moving_metrics():
    windows = make_windows([[(1, 0), (2, 0)], [(0.2, 0), (0, 0.3)]])
    forecast = make_forecast({"0": [[(0, 0), (0, 0)]], "1": [[(0, 0), (0, 0)]]})
    scores = score(windows, TIMES, [forecast], [forecast])
    ades = [scores.summary(moving=moving)["ade"] for moving in (True, False, None)]
    assert ades == pytest.approx([1.5, 0.25, 0.875])


def test_addition_weights_windows_equally(two_people):
    forecast = make_forecast({"0": [[(1, 1), (2, 1)]]})
    total = two_people + score(
        make_windows([[(1, 0), (2, 0)]], ["a"]), TIMES, [forecast], [forecast]
    )
    assert total.summary()["ade"] == (1.5 + 3.5 + 1) / 3
    assert total.summary("a")["ade"] == (1.5 + 1) / 2


def test_empty_mean_is_null_in_json():
    forecast = make_forecast({"0": [[(1, 1), (2, 1)]]})
    scores = score(make_windows([[(1, 0), UNOBSERVED]]), TIMES, [forecast], [forecast])
    assert json.loads(json.dumps(scores.as_dict(), allow_nan=False))["complete"]["ade"] is None


@pytest.mark.parametrize(
    ("other", "scenes", "observed", "expected"),
    [
        ([(1, 0.1), (0, 0.1)], [0, 0], True, True),
        ([(1, 0.3), (0, 0.3)], [0, 0], True, False),
        ([(1, 0), (2, 0)], [0, 0], True, False),
        ([(1, 0.1), (0, 0.1)], [0, 1], True, False),
        ([(1, 0.1), (0, 0.1)], [0, 0], False, False),
    ],
    ids=["swapping positions", "passing wide", "following", "other scenes", "past the track's end"],
)
def test_detect_collisions(other, scenes, observed, expected):
    paths = np.array([[(0, 0), (1, 0)], other], float)
    mask = np.array([[True, True], [True, observed]])
    assert detect_collisions(paths, mask, np.array(scenes)).tolist() == [expected] * 2
