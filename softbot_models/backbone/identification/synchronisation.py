"""Putting each recording's markers on the clock of its inputs, for a fit."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace

from softbot_models.backbone.identification.clock_offset import (
    described,
    exact_offset,
    rough_offset,
    shifted,
)
from softbot_models.backbone.model import BackboneModel
from softbot_models.recordings import Episode


class Synchronisation:
    """The clock offsets of some recordings. They are no property of the arm, or of its model.

    Args:
        episodes: As they were read.
    """

    def __init__(self, episodes: Sequence[Episode]) -> None:
        self._given = episodes
        found = (rough_offset(episode, episode.unrelated_clocks) for episode in episodes)
        self._offsets = {index: offset for index, offset in enumerate(found) if offset is not None}
        self._seen = [index for index, episode in enumerate(episodes) if episode.markers.size]

    @property
    def episodes(self) -> list[Episode]:
        """The recordings, less the offsets that are known so far."""
        return [shifted(e, self._offsets.get(i, 0.0)) for i, e in enumerate(self._given)]

    def refine(self, calibrate: Callable[[Episode], BackboneModel]) -> bool:
        """Leave all recordings the same lag, and return whether any offset has changed.

        Args:
            calibrate: Makes a model of one recording, with which the others are compared.
        """
        if not self._offsets or len(self._seen) < 2:
            return False
        episodes = self.episodes
        best = max(self._seen, key=lambda i: (i not in self._offsets, episodes[i].duration))
        model = calibrate(episodes[best])
        for index in self._offsets.keys() - {best}:
            self._offsets[index] += exact_offset(model, episodes[index])
        return True

    def finished(self, model: BackboneModel) -> BackboneModel:
        """Warn of the offsets, and return the model with them in its report.

        Where every recording has an offset, the model's lag cannot be told from it and joins it.
        """
        if not self._offsets:
            return model
        lag = model.capture.lag if len(self._offsets) == len(self._seen) else 0.0
        offsets = {index: offset + lag for index, offset in self._offsets.items()}
        for index, offset in offsets.items():
            which = f" of episode {index + 1}" * (len(self._given) > 1)
            doubt = "" if model.mechanics else _OWN_DELAY
            warnings.warn(
                f"the markers{which} are stamped {described(offset)} the inputs. The fit took"
                f" that for a clock's offset and removed it, so the model does not hold it{doubt}",
                stacklevel=3,
            )
        return replace(
            model,
            capture=replace(model.capture, lag=model.capture.lag - lag),
            report={**model.report, "clock_offsets": [offsets.get(i, 0.0) for i in self._seen]},
        )


_OWN_DELAY = (
    ". Without --arm it includes the arm's own delay; set --marker-delay if you know the true one"
)
