from support.commands import run_command


def test_models_lists_only_loadable_names():
    names = [line.split()[0] for line in run_command("models").splitlines() if "4.8 s" in line]
    assert {"general", "kalman", "constant-velocity"} <= set(names)
    assert "hybrid" not in names
