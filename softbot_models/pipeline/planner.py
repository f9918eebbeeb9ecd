"""The decisions of backbone_planner: which state a request starts from."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from softbot_models.backbone import BackboneModel, planning
from softbot_models.backbone.dynamics.actuated import last_inputs
from softbot_models.backbone.planning import check_has_arm
from softbot_models.common import Array, InputError
from softbot_models.pipeline.frames.base_frame import shapes_frame
from softbot_models.pipeline.frames.own_frames import frame_prefix
from softbot_models.pipeline.pace import Pace
from softbot_models.pipeline.parameters import settings as declare
from softbot_models.pipeline.state import State
from softbot_models.rod import Wrench


@dataclass(frozen=True)
class PlannerSettings(declare.Settings):
    """The parameters of backbone_planner."""

    model: str = declare.model_path()
    reliability: str = declare.reliability()
    frame_id: str = declare.text("base_link", "Name of the frame, until a state brings its own.")
    timeout: float = declare.real(
        0.5, "Seconds after which a state is not the present one.", above=0
    )


class Start(NamedTuple):
    """Where a request starts."""

    state: Array | None
    inputs: Array  # to be held, in the drive's unit
    stamp: int  # ns, of the present state; 0 for any other
    note: str = ""  # what that leaves out


class Planner:
    """Keeps the latest state, and refuses it when it is old or of another model."""

    def __init__(
        self, model: BackboneModel, settings: PlannerSettings, namespace: str = ""
    ) -> None:
        self.model, self.settings = model, settings
        self._prefix = frame_prefix("", namespace)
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
        left_out = ["friction is left out"] * self.model.system.has_friction
        left_out += ["the present inputs are taken as zero"] * planning.motor_driven(self.model)
        present, why = self._present_or_why(now)
        note = f"{' and '.join(left_out)}, since {why}" if why and left_out else ""
        start = (present.state, present.inputs) if present else (None, None)
        return planning.solve_tensions(
            self.model, target, least or None, most or None, *start
        ), note

    def start(
        self,
        now: int,
        state: Sequence[float],
        model_id: str,
        tensions: Sequence[float],
        needed: bool,
    ) -> Start:
        """Return where a request starts: at its own state, or else at the present one.

        Args:
            now: In ns.
            state: The request's; may be empty.
            model_id: That came with it; may be empty.
            tensions: The request's; if empty, the state's are taken.
            needed: Whether the request needs a state even if it gives tensions.
        """
        self.check_id(model_id)
        check_has_arm(self.model)
        given = np.array(tensions) if len(tensions) else None
        if len(state):
            own = np.array(state)
            return Start(own, last_inputs(self.model.system, own) if given is None else given, 0)
        if given is not None and not needed and (why := self._present_or_why(now)[1]):
            note = f"the present state and its payload are left out, since {why}"
            return Start(None, given, 0, note if self.latest else "")
        present = self.present(now)
        return Start(present.state, present.inputs if given is None else given, present.stamp)

    @property
    def frame_id(self) -> str:
        """The frame of the answers. Another model's states say nothing of it."""
        if self.latest and self.latest.model_id == self.model.id:
            return self.latest.frame_id
        return shapes_frame(self.model, self.settings.frame_id, "", self._prefix)

    def wrenches(
        self, loads: Sequence[Sequence[Sequence[float]]], places: Sequence[float]
    ) -> list[Wrench]:
        """Return pairs of force and moment as wrenches at arc lengths (m), or else at the tip."""
        if len(places) not in (0, len(loads)):
            raise InputError(f"{len(loads)} wrenches need as many arc lengths, got {len(places)}")
        tips = [self.model.readout.length or 0.0] * len(loads)
        return [Wrench(place, *load) for place, load in zip(places or tips, loads, strict=True)]

    def _present_or_why(self, now: int) -> tuple[State | None, str]:
        try:
            return self.present(now), ""
        except InputError as error:
            return None, str(error) if self.latest else "no backbone_state has arrived"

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
