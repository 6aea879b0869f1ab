"""One package per kind of predictor, with its inference, network and training code."""
