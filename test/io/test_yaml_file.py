import pytest

from traj_predictor.core.errors import InputError
from traj_predictor.io.yaml_file import MAX_YAML_BYTES, read_yaml


def parse_yaml(directory, content):
    (directory / "a.yaml").write_text(content)
    return read_yaml(directory / "a.yaml")


def make_nested_aliases(template):
    levels = [f"l{n + 1}: &l{n + 1} " + template.replace("@", f"*l{n}") for n in range(30)]
    return "\n".join(["l0: &l0 {k: 1}", *levels])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("site: 2024-13-45", {"site": "2024-13-45"}),
        ("a: &a {x: 1}\nb: {<<: *a, y: 2}", {"a": {"x": 1}, "b": {"x": 1, "y": 2}}),
        ("a: {p: {x: 1, y: 1}}\na: {p: {y: 2}}", {"a": {"p": {"x": 1, "y": 2}}}),
    ],
)
def test_dates_stay_strings_and_repeated_sections_merge(tmp_path, content, expected):
    assert parse_yaml(tmp_path, content) == expected


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        pytest.param(make_nested_aliases("[@, @]"), "limit of 1 MB", id="lists"),
        pytest.param(make_nested_aliases("{<<: [@, @]}"), "limit of 1 MB", id="merge keys"),
        pytest.param("#" * (MAX_YAML_BYTES + 1), "limit of 1 MB", id="file size"),
        ("&a [*a]", "not valid YAML"),
        ("a: !!int x", "not valid YAML"),
        ("a: !!bool x", "not valid YAML"),
        ("a: !!map x", "not valid YAML"),
    ],
)
def test_oversized_or_malformed_yaml_is_rejected(tmp_path, content, expected_error):
    with pytest.raises(InputError, match=expected_error):
        parse_yaml(tmp_path, content)
