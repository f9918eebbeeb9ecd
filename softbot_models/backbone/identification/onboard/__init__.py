"""The fit without cameras, from the sensors that the arm carries."""
