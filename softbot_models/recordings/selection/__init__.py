"""Finding which topics, bodies and columns are the arm's."""
