"""From a model's state to the shape of the backbone."""
