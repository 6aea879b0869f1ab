"""Site-specific data: site memory, walls, navigation maps and map transfer."""
