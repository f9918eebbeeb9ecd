"""What a local optimiser cannot find, from static shapes alone: frame, lag, gravity and slips."""

from softbot_models.backbone.identification.first_guess.guess import Guess, first_guess

__all__ = ["Guess", "first_guess"]
