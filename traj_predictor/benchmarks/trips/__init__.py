"""Components of the navigation-map study, which predicts whole trips."""
