"""Generated scenes with known roles, actions and futures."""
