"""Value types, errors and utilities shared by all packages."""
