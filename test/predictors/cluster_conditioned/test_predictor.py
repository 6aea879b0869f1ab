import numpy as np
import pytest
from support.fork_training import MAX_INFORMED_ADE, TEST, compute_ade, train_on_forks
from support.forks import make_fork_windows

pytest.importorskip("torch")

from traj_predictor.benchmarks.trials import (
    compute_top_k_errors,
    predict_ranked_modes,
    predict_samples,
)
from traj_predictor.core.errors import InputError
from traj_predictor.core.windows import Windows
from traj_predictor.predictors.cluster_conditioned.classes import FittedClasses


@pytest.mark.parametrize("architecture", ["gan", "vae"])
def test_proposals_cover_all_branches_with_their_frequencies(architecture):
    data = make_fork_windows(300, label_probabilities=[0.6, 0.3, 0.1])
    model = train_on_forks(
        "cluster-conditioned", 150, data, architecture=architecture, clusters=3, use_class=False
    )
    modes = predict_ranked_modes(model, TEST, 3)
    assert compute_top_k_errors(modes, TEST, 3).mean() < MAX_INFORMED_ADE
    np.testing.assert_allclose(modes.weights.mean(axis=0), [0.6, 0.3, 0.1], atol=0.1)
    nearest = np.linalg.norm(modes.paths[:, :, -1] - TEST.future[:, None, -1], axis=2).argmin(1)
    predicted_clusters = modes.extras["clusters"][np.arange(len(TEST)), nearest]
    np.testing.assert_array_equal(
        predicted_clusters, FittedClasses.from_model(model).assign_clusters(TEST)
    )

    # A single mode's covariance must span the branches, which end metres apart.
    single = predict_ranked_modes(model, TEST, 1)
    assert np.trace(single.covariances[:, 0, -1], axis1=1, axis2=2).min() > 4


def test_label_ranks_the_true_cluster_first_and_fine_tuning_keeps_classes():
    model = train_on_forks("cluster-conditioned", 150, clusters=3)
    assert compute_ade(model) < MAX_INFORMED_ADE
    assert predict_ranked_modes(model, TEST, 1).extras["clusters"].shape == (len(TEST), 1)
    fine_tuned = train_on_forks(
        "cluster-conditioned", 5, make_fork_windows(40, seed=2), start=model
    )
    before, after = (
        FittedClasses.from_model(candidate).assign_clusters(TEST)
        for candidate in (model, fine_tuned)
    )
    np.testing.assert_array_equal(before, after)
    with pytest.raises(InputError, match="keeps its classes"):
        train_on_forks("cluster-conditioned", 5, start=model, segment="future")


@pytest.mark.parametrize("ranking", ["centroid", "neighbours", "feature-neighbours"])
def test_distance_rankers_identify_an_observable_cluster(ranking):
    def make_two_headings(seed):
        return Windows.merge_recordings(
            [make_fork_windows(40, seed, [0, 1, 0], heading) for heading in (0.0, 3.0)]
        )

    settings = {"frame": "world", "relative": False, "clusters": 2, "ranking": ranking}
    model, held_out = (
        train_on_forks("cluster-conditioned", 10, make_two_headings(0), **settings),
        make_two_headings(1),
    )
    truth = FittedClasses.from_model(model).assign_clusters(held_out)
    assert predict_samples(model, held_out).weights[np.arange(len(held_out)), truth].min() > 0.7


@pytest.mark.parametrize("reweighting", ["wL2", "wB"])
def test_reweighting_lowers_the_error_on_the_hard_cluster(reweighting):
    data = make_fork_windows(200, label_probabilities=[0.3, 0.7, 0])
    turning = data.labels == "courier"
    # The turning tracks also vary in speed, which makes their cluster the hard one.
    start, speed_factor = (
        data.history[turning, -1:],
        np.linspace(0.7, 1.3, turning.sum())[:, None, None],
    )
    data.future[turning] = start + speed_factor * (data.future[turning] - start)
    settings = {"use_cluster": False, "use_class": False, "clusters": 2, "loss": "squared"}
    errors = [
        compute_ade(
            train_on_forks(
                "cluster-conditioned", steps, data, reweighting=method, variety=1, **settings
            ),
            TEST.take(TEST.labels == "courier"),
        )
        for method, steps in (("none", 100), (reweighting, 150))
    ]
    assert errors[1] < 0.95 * errors[0]
