"""The declared requirements, the lock file, and what `ros2 launch` imports."""

import runpy
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def setup_arguments():
    pytest.importorskip("setuptools")
    with patch("setuptools.setup") as setup:
        runpy.run_path(str(ROOT / "setup.py"))
    return setup.call_args.kwargs


def test_launch_files_import_only_numpy_and_yaml():
    subprocess.run([sys.executable, ROOT / "test/support/load_launch_files.py"], check=True)


def test_python_version_file_names_the_newest_supported_python(setup_arguments):
    supported = SpecifierSet(setup_arguments["python_requires"])
    versions = list(supported.filter(f"3.{minor}" for minor in range(30)))
    assert versions[0] == "3.10"
    assert versions[-1] == (ROOT / ".python-version").read_text().strip()


def test_lock_file_pins_every_development_requirement(setup_arguments):
    lines = (ROOT / "tools/requirements.lock").read_text().splitlines()
    locked_versions = dict(line.split("==") for line in lines if not line.startswith("#"))
    declared = setup_arguments["install_requires"] + setup_arguments["extras_require"]["dev"]
    for requirement in map(Requirement, declared):
        version = locked_versions.get(canonicalize_name(requirement.name))
        assert version, f"{requirement} is not locked; run tools/update_lock"
        assert version in requirement.specifier, f"{requirement} is locked at {version}"


def test_package_data_covers_every_resource(setup_arguments):
    package = ROOT / "traj_predictor"
    patterns = setup_arguments["package_data"]["traj_predictor"]
    included = {path for pattern in patterns for path in package.glob(pattern)}
    files = {path for path in package.rglob("*") if path.is_file()}
    assert not {path for path in files if path.suffix not in (".py", ".pyc")} - included
