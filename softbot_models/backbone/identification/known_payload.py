"""The known mass at the tip during a recording. It is a measurement, so it follows every cut."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from softbot_models.backbone.model import MAX_PAYLOAD
from softbot_models.common import InputError
from softbot_models.recordings.episode import Episode, Series
from softbot_models.values import number, vector

_NAME = "known payload"


def with_payloads(episodes: Sequence[Episode], payloads: Sequence[float]) -> list[Episode]:
    """Return the episodes, each with its mass (kg) beyond the arm file's."""
    masses = [
        number("a payload", m, least=0, most=MAX_PAYLOAD) for m in vector("payloads", payloads)
    ]
    if len(masses) != len(episodes):
        raise InputError(f"got {len(masses)} payloads for {len(episodes)} episodes")

    def loaded(episode: Episode, mass: float) -> Episode:
        series = Series(episode.times, np.full((len(episode.times), 1), mass))
        return replace(episode, measurements={**episode.measurements, _NAME: series})

    return list(map(loaded, episodes, masses))


def payload_of(episode: Episode) -> float:
    """Return the mass (kg) that ``with_payloads`` gave an episode, or 0."""
    series = episode.measurements.get(_NAME)
    return float(series.values[0, 0]) if series else 0.0


def with_least_payload(episodes: Sequence[Episode]) -> list[Episode]:
    """Return those of the episodes in which the arm carries least."""
    least = min(map(payload_of, episodes))
    return [episode for episode in episodes if payload_of(episode) == least]
