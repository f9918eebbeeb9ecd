"""One run of a model through recordings, which can be read at a sensor's stamps for any lag."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sampling import grid_inputs, pose_rows
from softbot_models.common import Array
from softbot_models.recordings import Episode

_AHEAD = 10  # steps beyond the last input, for markers that lead


class FreeRun:
    """The states of a model that starts each episode at rest, and sees no markers.

    Args:
        model: Any model.
        episodes: Prepared recordings: poses at rest if the model is ``settled``.
    """

    def __init__(self, model: BackboneModel, episodes: Sequence[Episode]) -> None:
        self.model, self._episodes = model, episodes
        self._runs: list[tuple[Array, Array]] = []
        for episode in episodes:
            if model.settled:
                self._runs.append((model.settle(episode.inputs)[0], episode.inputs))
                continue
            steps = int(episode.duration / model.time_step) + _AHEAD
            times, inputs = model.held_inputs(episode.times, episode.inputs)
            held = grid_inputs(times, inputs, model.time_step, steps)
            states = model.system.rollout(model.system.rest(held[:1])[0], held)[0]
            self._runs.append((states, held))

    def sampled(self, lag: float, stamps: Sequence[Array] = ()) -> tuple[Array, Array]:
        """Return the states (samples, n) a lag (s) before each stamp, and the inputs from then.

        The stamps are the markers', unless others (samples,) in s are given for each episode.
        """
        step, parts = self.model.time_step, []
        stamps = stamps or [episode.marker_times for episode in self._episodes]
        for episode, at, (states, inputs) in zip(self._episodes, stamps, self._runs, strict=True):
            if self.model.settled:
                rows = pose_rows(episode.times, at)
                parts.append((states[rows], inputs[rows]))
                continue
            places = (at - lag - episode.times[0]) / step
            places = np.clip(places + 1e-7, 0, len(inputs) - 1)
            rows = places.astype(int)
            share = (places - rows)[:, None]
            between = self.model.readout.between(states[rows], states[rows + 1], share, step)
            parts.append((between, inputs[rows]))
        return np.vstack([part[0] for part in parts]), np.vstack([part[1] for part in parts])

    def markers(self) -> Array:
        """Return the model's markers (samples, markers, 3) in m, at the recorded ones' stamps."""
        return self.model.markers(self.sampled(self.model.capture.lag)[0])
