"""Navigation maps and maps of dynamics: estimation and particle simulation."""
