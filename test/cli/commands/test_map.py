import numpy as np
import pytest
from PIL import Image
from support.commands import run_command, run_expecting_error
from support.junction import forecast_bend_approach, make_junction_recording
from support.overhead import make_photograph, make_strip_map, make_strip_scene

from traj_predictor.core.forecast import Source
from traj_predictor.io.images import read_labels
from traj_predictor.io.recordings import write_recording
from traj_predictor.pipeline import Pipeline
from traj_predictor.predictors.navmap.predictor import (
    NavMapSettings,
    build_navmap_model,
    load_navigation_map,
)
from traj_predictor.runtime.model_file import ModelCard, read_model, write_model
from traj_predictor.site.maps.navigation import MOVES


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_model(
        build_navmap_model(
            ModelCard("navmap", settings=NavMapSettings(cell=1).as_dict()), make_strip_map()
        ),
        tmp_path / "strip.model",
    )
    Image.fromarray(make_strip_scene(0).values).save("strip.png")
    return tmp_path


def fit_map(directory, label, *options):
    write_recording(make_junction_recording(20, labels=(label,)), directory / f"{label}.csv")
    run_command("map", "fit", f"{label}.csv", "--out", f"{label}.model", *options)


def get_move_counts(path, *points):
    return load_navigation_map(read_model(path)).get_sums(np.array(points), None, 0)[:, MOVES]


def test_merged_map_contains_both_classes(directory):
    for label in ("porter", "guest"):
        fit_map(directory, label, "--site", "hall")
    assert "site set to hall" in run_command(
        "map", "merge", "porter.model", "guest.model", "--out", "both.model"
    )
    for label, side in (("porter", 1), ("guest", -1)):
        assert (
            side
            * forecast_bend_approach(Pipeline.load("both.model", modes=1), label).paths[0, 0, -1, 1]
            > 1
        )


def test_merge_rejects_different_sites_or_patch_sizes(directory):
    fit_map(directory, "porter", "--site", "hall")
    fit_map(directory, "guest", "--site", "yard")
    assert "hall, yard" in run_expecting_error(
        "map", "merge", "porter.model", "guest.model", "--out", "both.model"
    )
    assert "patches" in run_expecting_error(
        "map", "merge", "porter.model", "strip.model", "--out", "both.model"
    )
    assert not (directory / "both.model").exists()


def test_route_depends_on_class_or_goal(directory):
    write_recording(make_junction_recording(), directory / "walks.csv")
    run_command(
        "map", "fit", "walks.csv", "--out", "walks.model", "--persistence", 1, "--turn-gain", 1
    )

    def get_endpoint(*options):
        lines = run_command(
            "map", "route", "walks.model", "--start", -10, 0, "--velocity", 1.2, 0, *options
        )
        return np.loadtxt(lines.splitlines(), delimiter=",", skiprows=1)[-1]

    assert get_endpoint("--label", "porter")[1] > 5
    assert get_endpoint("--label", "porter", "--goal", 0, -8) == pytest.approx((0, -8), abs=1)


def test_furniture_is_not_counted(directory):
    write_recording(make_junction_recording(2, labels=("chair",)), directory / "chairs.csv")
    assert "nothing to count" in run_expecting_error(
        "map", "fit", "chairs.csv", "--out", "chairs.model"
    )


def test_plot_has_four_panels_per_class_and_escapes_labels(directory):
    fit_map(directory, "$a^$")
    run_command(
        "map", "draw", "$a^$.model", "--out", "map.svg", "--scene", "strip.png", "--resolution", 0.1
    )
    drawing = (directory / "map.svg").read_text()
    for panel in ("popularity", "routing", "directions", "speeds"):
        assert f"everyone: {panel}" in drawing
        assert f"$a^$: {panel}" in drawing


def test_transfer_from_photograph_assigns_traffic_to_paving(directory):
    pytest.importorskip("skimage")
    for seed, angle in enumerate((0.3, np.pi / 2)):
        for name, pixels in zip(("photo", "labels"), make_photograph(angle, seed), strict=True):
            Image.fromarray(pixels).save(f"{name}{seed}.png")
    run_command(
        "map", "train-parser", "--example", "photo0.png", "labels0.png", "--out", "a.parser"
    )
    run_command("map", "parse", "photo1.png", "--parser", "a.parser", "--out", "parsed.png")
    assert (
        read_labels(directory / "parsed.png") == read_labels(directory / "labels1.png")
    ).mean() > 0.9
    known = ("--known", "strip.model", "strip.png", "--resolution", 0.25)
    run_command(
        "map", "transfer", "photo1.png", "--parser", "a.parser", *known, "--out", "new.model"
    )
    paving, grass = get_move_counts(directory / "new.model", (20.5, 30.5), (8.5, 30.5))
    assert paving > 10 > grass
    invalid_arguments = ("photo1.png", "--parser", "new.model", "--out", "parsed.png")
    assert "not a scene parser" in run_expecting_error("map", "parse", *invalid_arguments)


def test_transfer_from_floor_plan_avoids_walls(directory):
    pixels = np.zeros((120, 300), np.uint8)
    pixels[30:90] = 254
    Image.fromarray(pixels).save("plan.pgm")
    (directory / "plan.yaml").write_text(
        "{image: plan.pgm, resolution: 0.1, origin: [-15, -6, 0], negate: 0, "
        "occupied_thresh: 0.65, free_thresh: 0.25}"
    )
    run_command("map", "transfer", "plan.yaml", "--out", "prior.model")
    corridor, wall = get_move_counts(directory / "prior.model", (0, 0), (0, 4.5))
    assert corridor > 20 * wall
    forecast = forecast_bend_approach(Pipeline.load("prior.model", modes=1, learn_site=False))
    assert forecast.sources.tolist() == [Source.MODEL]
    assert forecast.paths[0, 0, -1] == pytest.approx((3, 0), abs=1.5)


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ("draw kalman --out a.png", "expected a navmap"),
        ("draw navmap --out a.png", "empty map"),
        ("draw strip.model --out a.txt", ".png, .svg or .pdf"),
        ("draw strip.model --out a.png --label cat", "no class 'cat'"),
        ("route strip.model --start 90 90 --velocity 1 0", "outside the map"),
        ("route strip.model --start 9 20 --velocity nan 0", "below 100 m/s"),
        ("transfer strip.png --out a.model", "needs --known"),
        ("transfer strip.png --known strip.model strip.png --out a.model", "expected --resolution"),
        ("transfer a.yaml --known strip.model strip.png --out a.model", "different classes"),
    ],
)
def test_invalid_arguments_print_one_line(arguments, expected_error):
    assert expected_error in run_expecting_error("map", *arguments.split())
