"""The sensors of a recording: which there are, where they sit, and whether they belong."""
