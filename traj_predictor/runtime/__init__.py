"""The model file format and the inference back ends."""
