"""How a model's state moves on, and where it rests."""
