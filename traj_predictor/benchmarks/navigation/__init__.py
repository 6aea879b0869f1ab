"""Components of the navigation study."""
