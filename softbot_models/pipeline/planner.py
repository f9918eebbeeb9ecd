"""The decisions of backbone_planner: which state a request starts from."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from softbot_models.backbone import BackboneModel, planning
from softbot_models.common import Array, InputError
from softbot_models.pipeline import settings as declare
from softbot_models.pipeline.pace import Pace
from softbot_models.pipeline.state import State


@dataclass(frozen=True)
class PlannerSettings(declare.Settings):
    """The parameters of backbone_planner."""

    model: str = declare.model_path()
    reliability: str = declare.reliability()
    frame_id: str = declare.text("base_link", "Name of the frame, until a state brings its own.")
    timeout: float = declare.real(
        0.5, "Seconds after which a state is not the present one.", above=0
    )


class Planner:
    """Keeps the latest state, and refuses it when it is old or of another model."""

    def __init__(self, model: BackboneModel, settings: PlannerSettings) -> None:
        self.model, self.settings = model, settings
        self.latest: State | None = None
        self._heard_at, self._pace = 0.0, Pace(model)

    def update(self, state: State) -> None:
        """Take a state from the predictor."""
        self.latest, self._heard_at = state, time.monotonic()
        self._pace.update(state.stamp)

    def present(self, now: int) -> State:
        """Return the present state."""
        if self.latest is None:
            raise InputError("no backbone_state has arrived, and the request gives no state")
        self.check_id(self.latest.model_id or "none")
        age = max(abs(now - self.latest.stamp) / 1e9, time.monotonic() - self._heard_at)
        if age > self._pace.patience(self.settings.timeout):
            raise InputError(f"the latest backbone_state is stale: it is {age:.3g} s off the clock")
        return self.latest

    def solve(
        self, now: int, target: Sequence[float], least: Sequence[float], most: Sequence[float]
    ) -> tuple[planning.Solution, str]:
        """Return the inputs for a target (m) from the present state, and what they leave out.

        Empty limits stand for the model's own.
        """
        state, note = None, ""
        if self.model.system.has_friction:
            try:
                state = self.present(now).state
            except InputError as error:
                why = error if self.latest else "no backbone_state has arrived"
                note = f"friction is left out, since {why}"
        limits = least or None, most or None
        return planning.solve_tensions(self.model, target, *limits, state), note

    def check_id(self, model_id: str) -> None:
        """Refuse an id that is neither empty nor this model's."""
        if model_id and model_id != self.model.id:
            raise InputError(
                f"the state is of model '{model_id[:40]}', and the planner has {self.model.id}"
            )

    def candidates(self, count: int, tensions: Sequence[float]) -> Array:
        """Return a request's flat tensions as (candidates, steps, tendons)."""
        tendons = self.model.input_count
        if not count or not len(tensions) or len(tensions) % (count * tendons):
            raise InputError(
                f"{len(tensions)} tensions are not {count} candidates x one or more steps x"
                f" {tendons} tendons"
            )
        return np.asarray(tensions).reshape(count, -1, tendons)
