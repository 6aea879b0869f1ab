"""Harness that runs the installed nodes as subprocesses, for tests and benchmarks."""
