import dataclasses
import io
import json
import zipfile

import numpy as np
import pytest

from traj_predictor.core.errors import ModelError
from traj_predictor.models.registry import find_model, list_shipped_models
from traj_predictor.pipeline import Pipeline
from traj_predictor.runtime.model_file import read_model, write_model


def get_load_error(path):
    with pytest.raises(ModelError) as raised:
        Pipeline.load(path)
    assert "\n" not in str(raised.value)
    return str(raised.value)


def write_modified_model(tmp_path, card=(), **members):
    path = tmp_path / "modified.model"
    with (
        zipfile.ZipFile(list_shipped_models()["general"]) as source,
        zipfile.ZipFile(path, "w") as out,
    ):
        contents = {name: source.read(name) for name in source.namelist()}
        contents["card.json"] = json.dumps(json.loads(contents["card.json"]) | dict(card))
        for name, content in (contents | members).items():
            if content is not None:
                out.writestr(name, content)
    return path


def test_model_round_trip(tmp_path):
    model = find_model("general")
    write_model(model, tmp_path / "copy.model")
    copy = read_model(tmp_path / "copy.model")
    assert (copy.card, copy.graph) == (model.card, model.graph)
    np.testing.assert_equal(dict(copy.weights), dict(model.weights))


def test_a_missing_model_lists_the_names(tmp_path):
    assert "general" in get_load_error("genral")
    assert "must be trained first" in get_load_error("hybrid")
    assert "Is a directory" in get_load_error(tmp_path)


def test_truncated_file_is_rejected(tmp_path):
    path = tmp_path / "cut.model"
    path.write_bytes(list_shipped_models()["general"].read_bytes()[:100_000])
    assert "damaged" in get_load_error(path)


@pytest.mark.parametrize(
    ("card", "cause"),
    [
        ({"format": 2}, "upgrade"),
        ({"kind": "oracle"}, "no kind of model 'oracle'"),
        ({"features": 99}, "version 99 of its inputs"),
        ({"window": {"step": -1}}, "step must be between"),
        ({"window": {"history": 5}}, "graph cannot run"),
        ({"settings": {"depth": 1}}, "unknown setting"),
    ],
)
def test_invalid_card_is_reported(tmp_path, card, cause):
    assert cause in get_load_error(write_modified_model(tmp_path, card))


def test_invalid_graph_is_reported(tmp_path):
    assert "graph cannot run" in get_load_error(
        write_modified_model(tmp_path, **{"graph.onnx": b"nonsense"})
    )


def test_pickled_weights_are_not_loaded(tmp_path):
    buffer = io.BytesIO()
    np.save(buffer, np.array([{"a": 1}], object), allow_pickle=True)
    assert "damaged" in get_load_error(
        write_modified_model(tmp_path, **{"weights/x.npy": buffer.getvalue()})
    )


def test_array_header_larger_than_its_data_is_rejected(tmp_path):
    buffer = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(buffer, header)
    assert "damaged" in get_load_error(
        write_modified_model(tmp_path, **{"weights/x.npy": buffer.getvalue()})
    )


def test_a_model_without_its_graph_runs_under_torch(tmp_path):
    pytest.importorskip("torch")
    write_model(dataclasses.replace(find_model("general"), graph=None), tmp_path / "bare.model")
    assert Pipeline.load(tmp_path / "bare.model").update(0, ["a"], [[0, 0]]).ids == ["a"]
