import dataclasses
import json
import shutil

import pytest
from support.commands import run_command, run_expecting_error
from support.recordings import make_two_person_recording

from traj_predictor.core.observation import Recording
from traj_predictor.io.recordings import write_recording
from traj_predictor.simulation.workshop import WorkshopSettings, simulate

NAMES = [
    "</script><script>window.ran=1</script>",
    '"><img src=x onerror="window.ran=1">',
    "<!-- ${data} $style",
    "__proto__",
    "\u202eÖrjan 人 &amp;",
    "</svg></title><b id=planted>",
]
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("there is no chromium on the PATH")
    with playwright.sync_playwright() as driver:
        instance = driver.chromium.launch(executable_path=program, args=OFFLINE)
        yield instance
        instance.close()


def open_page(browser, path):
    page, errors = browser.new_page(), []
    page.on("pageerror", errors.append)
    page.on("console", lambda message: errors.append(message.text))
    page.on(
        "request",
        lambda request: request.url.startswith(("file:", "data:")) or errors.append(request.url),
    )
    page.goto(path.as_uri())
    page.wait_for_selector("#details")
    yield page
    assert errors == []


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    scene = simulate(WorkshopSettings(duration=20, rate=2.5, people=len(NAMES)))
    recording = Recording.from_observations(
        "odd", (dataclasses.replace(observation, ids=NAMES, labels=NAMES) for observation in scene)
    )
    write_recording(recording, directory / "<i id=planted>.mcap")
    path = directory / "report.html"
    return path, json.loads(run_command("evaluate", directory, "--report", path, "--json"))[
        "models"
    ]


@pytest.fixture(scope="module")
def page(browser, report):
    yield from open_page(browser, report[0])


def select_model(page, model):
    page.locator("nav button", has_text=model).click()


@pytest.mark.parametrize("model", ["constant-velocity", "general"])
def test_page_shows_json_metrics_of_selected_model(page, report, model):
    select_model(page, model)
    result = report[1][model]
    assert result["verdict"]["outcome"] in page.get_attribute(".headline", "class")
    low, high = (f"{result['verdict']['ade_change'][end]:+.1%}" for end in ("low", "high"))
    assert f"is {low} to {high}".replace("-", "\N{MINUS SIGN}") in page.inner_text("#verdict")
    assert f"4.8 s\t{result['by_horizon'][-1]['fde']:.2f}" in page.inner_text("#horizon")
    assert f"{result['slices']['history'][0]['ade']:.2f}" in page.inner_text("#situations")
    worst = [float(text.split()[1]) for text in page.locator("#worst b").all_inner_texts()]
    assert (len(worst), worst) == (len(NAMES), sorted(worst, reverse=True))
    assert worst[-1] > result["all"]["ade"]
    assert page.locator("#map .cell").count() > 10
    assert page.locator("#calibration .chart").count() == 3


def test_ids_labels_and_file_names_are_escaped(page):
    for name in NAMES:
        for section in ("#situations", "#worst", "#replay"):
            assert name in page.text_content(section)
    assert "<i id=planted>" in page.inner_text("header")
    assert page.evaluate("window.ran") is None
    assert page.locator("#planted, img").count() == 0


def test_slider_and_play_button_advance_replay(page):
    def get_replay_state():
        return page.inner_text("#replay output"), page.inner_html("#replay .top-view")

    page.get_by_label("Time").fill("0")
    first = get_replay_state()
    page.get_by_label("Time").fill("25")
    assert (first[0], get_replay_state()[0]) == ("0.0 s in, 6 in view", "10.0 s in, 6 in view")
    assert get_replay_state()[1] != first[1]
    page.get_by_role("button", name="Play").click()
    page.get_by_role("button", name="Pause").click()
    assert int(page.get_by_label("Time").input_value()) > 25


def test_short_track_with_zero_error_renders(browser, tmp_path):
    table, path = tmp_path / "still.csv", tmp_path / "report.html"
    table.write_text("time,id,x,y\n0,a,1,1\n0.5,a,1,1\n")
    run_command("evaluate", table, "--model", "constant-velocity", "--report", path)
    for page in open_page(browser, path):
        select_model(page, "kalman")
        assert "no forecast of a moving person" in page.inner_text("#verdict")
        assert "NaN" not in page.inner_html("main")


def test_model_scored_on_training_data_is_flagged(browser, tmp_path):
    training_file, model, path = (
        tmp_path / name for name in ("seen.csv", "own.model", "report.html")
    )
    write_recording(simulate(WorkshopSettings(duration=30, rate=2.5, people=2)), training_file)
    write_recording(make_two_person_recording(20), tmp_path / "new.csv")
    run_command("train", "kalman", training_file, "--out", model)
    results = json.loads(
        run_command("evaluate", tmp_path, "--model", model, "--report", path, "--json")
    )
    assert [result["trained_on"] for result in results["models"].values()] == [
        [str(training_file)],
        [],
        [],
        [],
    ]
    for page in open_page(browser, path):
        assert "trained on 1 recording" in page.inner_text("#verdict")
        # Only full histories are common here, and a dimension with one slice is not ranked.
        assert "compares worst" not in page.inner_text("#verdict")
        select_model(page, "kalman")
        assert "trained on" not in page.inner_text("#verdict")


def test_page_size_is_independent_of_recording_length(tmp_path, monkeypatch):
    monkeypatch.setattr("traj_predictor.evaluation.replayed._BATCH_WINDOW_COUNT", 100)
    sizes = []
    for seconds in (40, 200):
        bag, path = tmp_path / f"{seconds}.mcap", tmp_path / "report.html"
        write_recording(simulate(WorkshopSettings(duration=seconds, rate=2.5, people=5)), bag)
        run_command("evaluate", bag, "--model", "kalman", "--report", path)
        sizes.append(path.stat().st_size)
    assert sizes[1] < 1.3 * sizes[0]


def test_report_path_requires_html_suffix(tmp_path):
    assert ".html" in run_expecting_error(
        "evaluate", "--report", tmp_path / "a.mcap", tmp_path / "b.mcap"
    )
