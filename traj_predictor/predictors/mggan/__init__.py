"""The `mggan` predictor: a multi-generator GAN with a Path Mode Network."""
