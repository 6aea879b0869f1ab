"""The CPU back end, and the only module that imports ONNX Runtime."""

import os
from collections.abc import Mapping

import numpy as np

from traj_predictor.core.arrays import Array
from traj_predictor.core.errors import ModelError, SetupError

# ONNX Runtime's Linux wheels send telemetry unless this is set before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

try:
    import onnxruntime
except ModuleNotFoundError as missing:
    # Pinning NumPy keeps a ROS distribution's SciPy and cv_bridge working.
    raise SetupError(
        f"this model needs ONNX Runtime; run: pip install onnxruntime 'numpy=={np.__version__}'"
    ) from missing


class OnnxBackend:
    def __init__(self, graph: bytes, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.inter_op_num_threads = 1
        options.log_severity_level = 4
        # The batch size varies, and ONNX Runtime would cache a memory plan for every size.
        options.enable_mem_pattern = False
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # Its exceptions share no narrower base.
            raise _make_graph_error(error) from error
        self.input_names = [node.name for node in self._session.get_inputs()]
        self._output_names = [node.name for node in self._session.get_outputs()]

    def __call__(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        try:
            # The exporter omits inputs that the network does not use.
            results = self._session.run(
                self._output_names, {key: inputs[key] for key in self.input_names}
            )
        except Exception as error:
            raise _make_graph_error(error) from error
        return dict(zip(self._output_names, results, strict=True))


def _make_graph_error(error: Exception) -> ModelError:
    return ModelError(f"the model's graph cannot run: {' '.join(str(error).split())}")
