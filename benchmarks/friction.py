"""An arm whose tendons rub, for trying a fit against a force that its description lacks."""

from dataclasses import replace

from softbot_models.rod import simulate


def simulate_rubbing(arm, times, tensions, arc_lengths, coefficient=0.1):
    """As ``simulate``, with this capstan coefficient between the tendons and their guides."""
    return simulate(replace(arm, friction=coefficient), times, tensions, arc_lengths)
