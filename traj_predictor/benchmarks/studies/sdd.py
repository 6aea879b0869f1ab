"""The hybrid model on the Stanford Drone benchmark, set up as for ETH/UCY."""

from collections.abc import Iterator

from traj_predictor.benchmarks.recipes import ProtocolSettings, get_protocol_model
from traj_predictor.benchmarks.splits import load_sdd_test_windows, load_sdd_training_windows
from traj_predictor.benchmarks.study import Study
from traj_predictor.core.table import Table
from traj_predictor.evaluation.batch_inference import predict_raw_samples
from traj_predictor.evaluation.metrics import compute_min_ade_fde
from traj_predictor.models.registry import find_model, load_predictor


def run(settings: ProtocolSettings) -> Iterator[Table]:
    directory = settings.get_dataset_directory("sdd")
    hybrid = get_protocol_model(settings, "sdd", "train", load_sdd_training_windows(directory))
    test, pixels = load_sdd_test_windows(directory)
    rows = []
    for name, model, modes in (
        ("best of 20", hybrid, 20),
        ("best of 5", hybrid, 5),
        ("one path", hybrid, 1),
        ("constant velocity", find_model("constant-velocity"), 1),
    ):
        paths = predict_raw_samples(load_predictor(model), test, modes, test.complete).paths
        errors = compute_min_ade_fde(paths, test.truth[test.complete])
        rows.append([name, *(f"{(error * pixels).mean():.2f}" for error in errors)])
    yield Table("Stanford Drone, in pixels", ["", "ADE", "FDE"], rows, f"{settings.steps:,} steps.")


STUDY = Study(ProtocolSettings, run)
