"""Koopman operators of controlled systems. Nothing here knows of arms."""

from softbot_models.koopman.dictionaries import Monomials
from softbot_models.koopman.edmd import Operator, fit_edmdc, fit_generator, fit_pi_edmdc
from softbot_models.koopman.trajectories import Delays, Trajectory

__all__ = [
    "Delays",
    "Monomials",
    "Operator",
    "Trajectory",
    "fit_edmdc",
    "fit_generator",
    "fit_pi_edmdc",
]
