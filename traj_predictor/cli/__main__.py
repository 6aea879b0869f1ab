"""`python -m traj_predictor.cli`."""

from traj_predictor.cli.main import main

main(prog_name="traj-predictor")
