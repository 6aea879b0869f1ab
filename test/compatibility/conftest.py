import json
from pathlib import Path

import pytest
import yaml

from traj_predictor.pipeline import Pipeline


@pytest.fixture(scope="session")
def fixture_directory():
    return Path(__file__).with_name("fixtures")


@pytest.fixture(scope="session")
def released_names(fixture_directory):
    return yaml.safe_load((fixture_directory / "names.yaml").read_bytes())


@pytest.fixture
def load_with_history(fixture_directory):
    """Return a function that loads a pipeline and passes history.json to `observe`."""

    def load_pipeline(model, **settings):
        pipeline = Pipeline.load(model, modes=3, learn_site=False, **settings)
        for observation in json.loads((fixture_directory / "history.json").read_bytes()):
            pipeline.observe(**observation, to_site=(0, 0, 0))
        return pipeline

    return load_pipeline
