"""Serves controllers, in a process of its own so that no call delays the stream or the monitor."""

from __future__ import annotations

import numpy as np

from softbot_models.backbone import load_model, planning
from softbot_models.common import InputError
from softbot_models.contact.alarm import Level
from softbot_models.msg import BackboneState
from softbot_models.nodes import conversions
from softbot_models.nodes.conversions import doubles
from softbot_models.nodes.shell import Shell
from softbot_models.pipeline.health import Health
from softbot_models.pipeline.planner import Planner, PlannerSettings
from softbot_models.srv import Linearize, PredictTrajectory, SolveTensions

_OUTSIDE = "outside the model's range, so the answer is an extrapolation"


class BackbonePlanner(Shell[PlannerSettings]):
    """Answers from a given state, or from the latest on ``backbone_state``."""

    def __init__(self) -> None:
        super().__init__("backbone_planner", PlannerSettings())
        self._model = load_model(self.settings.model)
        self._planner = Planner(self._model, self.settings)
        self._states = self.follow(
            BackboneState,
            "backbone_state",
            lambda message: self._planner.update(conversions.read_state(message)),
            depth=1,
        )
        self.serve(PredictTrajectory, "predict_trajectory", self._predict)
        self.serve(SolveTensions, "solve_tensions", self._solve)
        self.serve(Linearize, "linearize", self._linearize)

    def configure(self, settings: PlannerSettings) -> None:
        self._planner.settings = settings

    def health(self) -> Health:
        health = super().health()
        health.values["model id"] = self._model.id
        try:
            self._planner.present(self.now())
        except InputError as error:
            text = (
                "serving given states only:"
                f" {self._states.why_silent if self._planner.latest is None else error}"
            )
            return Health(Level.WARN, "no state", text, health.values)
        return health

    def _predict(
        self, request: PredictTrajectory.Request, response: PredictTrajectory.Response
    ) -> None:
        planner = self._planner
        planner.check_id(request.model_id)
        tensions = planner.candidates(request.candidates, request.tensions)
        present = None if request.state else planner.present(self.now())
        state = present.state if present else np.asarray(request.state)
        result = planning.predict_trajectory(self._model, state, tensions, request.tip_only)
        frame_id = planner.latest.frame_id if planner.latest else self.settings.frame_id
        conversions.stamped(response, present.stamp if present else 0, frame_id)
        response.time_step = self._model.time_step
        response.steps, response.points = result.positions.shape[1:3]
        response.positions = doubles(result.positions)
        response.final_states = doubles(result.final_states)
        response.in_range = result.in_range.tolist()
        if outside := int((~result.in_range).sum()):
            response.message = f"{outside} candidates go {_OUTSIDE}"

    def _solve(self, request: SolveTensions.Request, response: SolveTensions.Response) -> None:
        target = [request.target.x, request.target.y, request.target.z]
        limits = request.min_tensions, request.max_tensions
        solution, response.message = self._planner.solve(self.now(), target, *limits)
        response.tensions = doubles(solution.tensions)
        response.tip = conversions.point(solution.tip.tolist())
        response.distance = solution.distance

    def _linearize(self, request: Linearize.Request, response: Linearize.Response) -> None:
        self._planner.check_id(request.model_id)
        state, tensions = np.asarray(request.state), np.asarray(request.tensions)
        if not state.size or not tensions.size:
            present = self._planner.present(self.now())
            state = state if state.size else present.state
            tensions = tensions if tensions.size else present.inputs
        linear = planning.linearize(self._model, state, tensions)
        for name, value in {**linear._asdict(), "state": state, "tensions": tensions}.items():
            setattr(response, name, value if name == "time_step" else doubles(value))
        if not planning.predict_trajectory(self._model, state, tensions[None, None], True).in_range[
            0
        ]:
            response.message = f"this point is {_OUTSIDE}"
