"""ONNX export of a trained network, for CPU inference."""

import dataclasses
import logging
import warnings
from typing import Any

import numpy as np
import torch

import traj_predictor.runtime.onnx_backend  # noqa: F401  The exporter may import ONNX Runtime.
from traj_predictor.core.windows import Windows
from traj_predictor.models.predictor import NeuralPredictor
from traj_predictor.runtime.model_file import Model
from traj_predictor.runtime.torch_backend import load_network

OPSET = 18

# Arbitrary sizes that the exporter cannot confuse with a static dimension.
_EXAMPLE_PEOPLE = 7
_EXAMPLE_MODES = 5


def export_graph(model: Model, predictor_class: type[NeuralPredictor]) -> Model:
    """Return `model` with its network exported to ONNX, with a dynamic batch dimension."""
    window = model.card.window
    paths = np.random.default_rng(0).normal(size=(_EXAMPLE_PEOPLE, window.history, 2))
    example = Windows.from_paths(paths, window.history, window.step).drop_future()
    arrays = predictor_class.inputs(model.card, example, _EXAMPLE_MODES)
    inputs = {name: torch.tensor(array) for name, array in arrays.items()}
    network = load_network(model, predictor_class.network)
    batch_dimension = torch.export.Dim.AUTO

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        program: Any = torch.onnx.export(
            network,
            kwargs=inputs,
            input_names=list(inputs),
            output_names=list(network(**inputs)),
            dynamic_shapes={name: {0: batch_dimension} for name in inputs},
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    proto = program.model_proto
    _strip_metadata(proto.graph)
    return dataclasses.replace(model, graph=proto.SerializeToString())


def _strip_metadata(graph: Any) -> None:
    """Remove stack traces, which contain file paths of the training machine."""
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        del part.metadata_props[:]
    for attribute in (
        candidate for node in graph.node for candidate in node.attribute if candidate.HasField("g")
    ):
        _strip_metadata(attribute.g)
