"""The compiled inner loops of the rod. They work on the plain arrays of ``tables``."""
