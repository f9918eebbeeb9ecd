"""What a local optimiser cannot find, from static shapes alone: frame, lag, gravity and slips."""

from softbot_models.backbone.identification.first_guess.guess import Guess, first_guess, stated_lag
from softbot_models.backbone.identification.first_guess.slips import find_slip

__all__ = ["Guess", "find_slip", "first_guess", "stated_lag"]
