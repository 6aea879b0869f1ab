from pathlib import Path

from traj_predictor.cli.reference import render_reference


def test_settings_page_is_current():
    page = Path(__file__).parents[2] / "docs/settings.md"
    command = "python -m traj_predictor.cli.reference > docs/settings.md"
    assert page.read_text(encoding="utf-8") == render_reference(), f"run: {command}"
