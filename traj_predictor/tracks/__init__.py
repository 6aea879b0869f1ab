"""Track histories, input validation and causal resampling."""
