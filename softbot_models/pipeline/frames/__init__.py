"""Frames, poses and the tree of transforms."""
