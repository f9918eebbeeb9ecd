"""Serves controllers, in a process of its own so that no call delays the stream or the monitor."""

from __future__ import annotations

import concurrent.futures
from collections.abc import Callable
from typing import Any

import numpy as np
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.qos import QoSProfile
from rclpy.task import Future

from softbot_models.backbone import load_model, planning
from softbot_models.backbone.planning import IMPACT_DURATION
from softbot_models.common import InputError
from softbot_models.contact.alarm import Level
from softbot_models.msg import BackboneState
from softbot_models.nodes import conversions
from softbot_models.nodes.conversions import doubles
from softbot_models.nodes.support.shell import Shell
from softbot_models.pipeline.health import Health
from softbot_models.pipeline.parameters.settings import S
from softbot_models.pipeline.planner import Planner, PlannerSettings
from softbot_models.srv import (
    Linearize,
    PredictLoadedShape,
    PredictTrajectory,
    SimulateImpact,
    SolveTensions,
)

_OUTSIDE = "outside the model's range, so the answer is an extrapolation"
MAX_WAITING = 8  # requests to one service, with the one that is being worked on
_STOPPING = "the node is stopping"

#: Takes a request and its response in the node's thread, and returns the work that fills it in.
Handler = Callable[[Any, Any], Callable[[], None]]


class BackgroundShell(Shell[S]):
    """A node with slow services. Before it ends, it answers every request that it has taken."""

    def __init__(self, name: str, defaults: S) -> None:
        super().__init__(name, defaults)
        self._jobs: dict[concurrent.futures.Future[None], Future] = {}
        self._workers: list[concurrent.futures.ThreadPoolExecutor] = []
        self._finished = self.create_guard_condition(self._collect)
        self._open, self._stopping = 0, False

    def serve_in_background(self, service_type: Any, name: str, handler: Handler) -> None:
        """Offer a service with a thread of its own. Handler and work raise to refuse a request."""
        worker, waiting = concurrent.futures.ThreadPoolExecutor(1, name), 0
        self._workers.append(worker)

        async def answer(request: Any, response: Any) -> Any:
            nonlocal waiting
            waiting, self._open = waiting + 1, self._open + 1
            try:
                if self._stopping:
                    raise InputError(_STOPPING)
                if waiting > MAX_WAITING:
                    raise InputError(f"{MAX_WAITING} calls of {name} are waiting; call again later")
                job = worker.submit(handler(request, response))
                self._jobs[job] = done = Future(executor=self.executor)
                job.add_done_callback(lambda _: self._finished.trigger())
                await done
                if job.cancelled():
                    raise InputError(_STOPPING)
                job.result()
                response.success = True
                self.requests.accepted += 1
                return response
            except Exception as error:
                return self._refusal(service_type, error)
            finally:
                waiting, self._open = waiting - 1, self._open - 1
                self.answering()

        options = {"qos_profile": QoSProfile(depth=200), "callback_group": ReentrantCallbackGroup()}
        self.create_service(service_type, name, answer, **options)

    def winding_down(self) -> bool:
        """Refuse the requests that still wait, and return whether an answer is still due."""
        self._stopping = True
        for worker in self._workers:
            worker.shutdown(wait=not self._open, cancel_futures=True)
        return self._open > 0

    def _collect(self) -> None:
        for job in [job for job in self._jobs if job.done()]:
            self._jobs.pop(job).set_result(None)


class BackbonePlannerNode(BackgroundShell[PlannerSettings]):
    """Answers from a given state, or from the latest on ``backbone_state``."""

    def __init__(self) -> None:
        super().__init__("backbone_planner", PlannerSettings())
        self._model = load_model(self.settings.model)
        self._planner = Planner(self._model, self.settings, self.get_namespace())
        self._states = self.follow(
            BackboneState,
            "backbone_state",
            lambda message: self._planner.update(conversions.read_state(message)),
            depth=1,
        )
        self.serve(PredictTrajectory, "predict_trajectory", self._predict)
        self.serve(SolveTensions, "solve_tensions", self._solve)
        self.serve(Linearize, "linearize", self._linearize)
        # A model keeps working memory, so each thread has its own. One without an arm needs none.
        self._for_shapes, self._for_impacts = (
            load_model(self.settings.model) if self._model.system.mechanics else self._model
            for _ in range(2)
        )
        self.serve_in_background(PredictLoadedShape, "predict_loaded_shape", self._loaded_shape)
        self.serve_in_background(SimulateImpact, "simulate_impact", self._impact)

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
        conversions.stamped(response, present.stamp if present else 0, planner.frame_id)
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

    def _loaded_shape(
        self, request: PredictLoadedShape.Request, response: PredictLoadedShape.Response
    ) -> Callable[[], None]:
        planner = self._planner
        start = planner.start(self.now(), request.state, request.model_id, request.tensions, False)
        loads = [[(v.x, v.y, v.z) for v in (each.force, each.torque)] for each in request.wrenches]
        wrenches = planner.wrenches(loads, request.wrench_arc_lengths)
        conversions.stamped(response, start.stamp, planner.frame_id)

        def work() -> None:
            shape = planning.predict_loaded_shape(
                self._for_shapes, start.inputs, request.payload, wrenches, start.state
            )
            for name in ("arc_lengths", "positions", "orientations"):
                setattr(response, name, doubles(getattr(shape, name)))
            response.tensions, response.buckled = doubles(start.inputs), shape.buckled
            response.tip_compliance[:] = shape.tip_compliance.ravel()
            response.message = "; ".join(filter(None, [*shape.notes, start.note]))

        return work

    def _impact(
        self, request: SimulateImpact.Request, response: SimulateImpact.Response
    ) -> Callable[[], None]:
        planner, place, turn = (
            self._planner,
            request.plate_pose.position,
            request.plate_pose.orientation,
        )
        start = planner.start(self.now(), request.state, request.model_id, request.tensions, True)
        conversions.stamped(response, start.stamp, planner.frame_id)

        def work() -> None:
            assert start.state is not None
            impact = planning.simulate_impact(
                self._for_impacts,
                start.state,
                [place.x, place.y, place.z, turn.x, turn.y, turn.z, turn.w],
                request.stiffness,
                start.inputs,
                touching=request.touching,
                carrier_mass=request.carrier_mass,
                carrier_speed=request.carrier_speed,
                drive_force=request.drive_force,
                duration=request.duration or IMPACT_DURATION,
            )
            response.times, response.forces = doubles(impact.times), doubles(impact.forces)
            for name in ("peak_force", "first_contact", "distance", "complete"):
                setattr(response, name, getattr(impact, name))
            response.message = "; ".join(impact.notes)

        return work
