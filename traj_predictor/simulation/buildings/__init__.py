"""Simulated buildings with pedestrians, a robot and imperfect maps, for training and studies."""
