"""The checks that `inspect` runs on a recording or a live topic."""
