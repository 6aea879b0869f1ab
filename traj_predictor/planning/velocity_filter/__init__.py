"""The velocity filter: slows a robot along its own route so that people pass first."""
