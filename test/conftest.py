import os
from pathlib import Path

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"


@pytest.fixture(scope="session")
def data():
    """The directory of public recordings."""
    directory = os.environ.get("TRAJ_PREDICTOR_DATA")
    if not directory:
        pytest.skip("TRAJ_PREDICTOR_DATA does not name the folder of public recordings")
    return Path(directory).resolve()
