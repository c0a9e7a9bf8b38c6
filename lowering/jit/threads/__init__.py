"""Running one call on several threads."""
