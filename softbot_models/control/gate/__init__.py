"""The one way by which commands reach a drive."""
