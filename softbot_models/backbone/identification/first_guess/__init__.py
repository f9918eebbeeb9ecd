"""What a local optimiser cannot find, proposed from static shapes: frame, lag, gravity, slips."""

from softbot_models.backbone.identification.first_guess.guess import (
    Guess,
    first_guesses,
    plain_guess,
    stated_lag,
)

__all__ = ["Guess", "first_guesses", "plain_guess", "stated_lag"]
