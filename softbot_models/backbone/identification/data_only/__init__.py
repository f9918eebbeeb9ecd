"""Models from recordings alone, for an arm that has no description."""
