"""Navigation map transfer to a scene without tracks, from its floor plan, labels or image."""
