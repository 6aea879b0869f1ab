"""Ranked forecasts of where people will walk. Start at `traj_predictor.pipeline`."""

# No API here: colcon may install an empty file over this one. The generated `msg` package can
# live in another folder than these modules, so the package spans both.
from pkgutil import extend_path

__path__ = extend_path(__path__, __name__)
