import pytest
from support.fork_training import TEST, train_on_forks
from support.graphs import assert_graph_matches_torch

pytest.importorskip("torch")

from traj_predictor.models.registry import resolve_predictor_class
from traj_predictor.training.export import export_graph


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (
            "action-conditioned",
            {
                "derive": "segments",
                "position": True,
                "head_orientation": True,
                "segment_classes": 3,
            },
        ),
        (
            "cluster-conditioned",
            {"clusterer": "sc-gan", "ranking": "feature-neighbours", "clusters": 3},
        ),
    ],
)
def test_non_default_settings_export_to_onnx(kind, settings):
    model = export_graph(train_on_forks(kind, 3, **settings), resolve_predictor_class(kind))
    assert_graph_matches_torch(model, TEST)
