"""Finding the markers, IMUs and orientations that are wrong, and saying which are in use."""
