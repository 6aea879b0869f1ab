from matplotlib.image import imread
from support.commands import run_command, run_expecting_error


def test_demo_scores_and_plots_simulated_scene(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    output = run_command("demo", "--duration", 20)
    for text in ("simulated", "general", "constant-velocity", "kalman", "Carrier-Box"):
        assert text in output
    colours = imread("traj_predictor_demo.png")[:600, :, :3]
    assert (colours.std(axis=2) > 0.1).sum() > 2000


def test_demo_with_tracker_reports_missed_people(tmp_path):
    output = run_command("demo", "--tracker", "--duration", 10, "--out", tmp_path / "demo.png")
    detection_table = output.partition("Missed people and ghosts")[2]
    assert "%" in detection_table


def test_unsupported_image_suffix_is_rejected(tmp_path):
    assert ".png" in run_expecting_error("demo", "--duration", 2, "--out", tmp_path / "picture.xyz")
