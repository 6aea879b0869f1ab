"""The `Network` base class and the torch layers that several predictors share."""
