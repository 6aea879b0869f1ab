import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import traj_predictor.pipeline
from traj_predictor.core.errors import SetupError
from traj_predictor.pipeline import Pipeline

# Exits at the import, so that ONNX Runtime never loads with telemetry enabled.
IMPORT_HOOK = """
import os, sys

class ImportHook:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
            os._exit(0)

sys.meta_path.insert(0, ImportHook())
"""


def run_python(code, unset_variables=()):
    environment = {name: value for name, value in os.environ.items() if name not in unset_variables}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    "statement",
    [
        "from traj_predictor.pipeline import Pipeline; Pipeline.load()",
        "import traj_predictor.training.export",
    ],
)
def test_telemetry_is_off_before_onnx_runtime_loads(statement):
    if "export" in statement:
        pytest.importorskip("torch")
    assert (
        run_python(IMPORT_HOOK + statement, unset_variables=["ORT_DISABLE_TELEMETRY"]).stdout
        == "1\n"
    )


def test_one_module_imports_onnx_runtime():
    sources = Path(traj_predictor.pipeline.__file__).parent.rglob("*.py")
    import_pattern = re.compile(r"^\s*(import|from) onnxruntime", re.MULTILINE)
    importers = [path.name for path in sources if import_pattern.search(path.read_text())]
    assert importers == ["onnx_backend.py"]


def test_missing_backend_error_includes_the_install_command():
    code = "import sys; sys.modules['onnxruntime'] = None\n"
    code += "from traj_predictor.pipeline import Pipeline; Pipeline.load()"
    assert "pip install onnxruntime 'numpy==" in run_python(code).stderr


def test_predicting_needs_no_torch_and_training_names_its_extra(tmp_path):
    code = f"""
import sys; sys.modules["torch"] = None
from traj_predictor.pipeline import Pipeline
print(Pipeline.load(device="auto").update(0, ["a"], [[0, 0]]).ids)
from traj_predictor.cli.main import main
main(["train", "hybrid", "tracks.csv", "--out", {str(tmp_path / "x.model")!r}])
"""
    result = run_python(code)
    assert result.stdout == "['a']\n"
    assert 'pip install ".[train]"' in result.stderr


@pytest.mark.parametrize("model", ["general", "navmap"])
def test_without_a_gpu_cuda_raises_and_auto_selects_the_cpu(model):
    if pytest.importorskip("torch").cuda.is_available():
        pytest.skip("this machine has a GPU")
    with pytest.raises(SetupError, match="no CUDA GPU"):
        Pipeline.load(model, device="cuda")
    report = Pipeline.load(model, device="auto").predictor.report()
    assert re.match(r"cpu \(torch .* finds no CUDA GPU", report["device"])
