"""The `observable-class` predictor: an LSTM, Transformer, GAN or VAE conditioned on a label."""
