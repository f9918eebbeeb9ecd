"""A fitted model of one arm."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.error_model import ErrorModel
from softbot_models.backbone.model_contents import contents, digest
from softbot_models.backbone.readout import MarkerReadout, RodReadout
from softbot_models.backbone.sampling import grid_inputs, interpolated_inputs, mean_inputs
from softbot_models.common import Array, InputError
from softbot_models.koopman.system import LiftedSystem
from softbot_models.rod import Arm
from softbot_models.values import array, integer

RANGE_MARGIN = 0.05  # of each input's span
ABSURD_SPANS = 100  # an input this many spans outside the range is a fault, not a load
MAX_STEPS = 5_000_000
MAX_MARKERS = 100_000


@dataclass(frozen=True, eq=False)
class BackboneModel:
    """A Koopman model from held inputs to the backbone.

    With an ``arm`` it gives the whole backbone in the base frame. Without, it gives the markers
    that it was fitted on, in the recording's frame.
    """

    system: LiftedSystem
    time_step: float  # s
    arm: Arm | None
    capture: Capture
    input_range: Array  # (2, inputs): the least and the greatest that the model was trained on
    tip_covariance: Array  # (3, 3) m^2, of the tip's error in held-out free runs
    report: dict[str, Any] = field(default_factory=dict)  # how the fit went, as plain data
    errors: ErrorModel | None = None

    @property
    def input_count(self) -> int:
        """The number of inputs."""
        return self.system.input_size

    @property
    def marker_count(self) -> int:
        """The number of markers that the model was fitted on."""
        return len(self.capture.offsets)

    @property
    def held_out_error(self) -> float:
        """The tip's RMS error (m) in free runs on data that the fit had not seen."""
        return math.sqrt(np.trace(self.tip_covariance))

    @cached_property
    def readout(self) -> RodReadout | MarkerReadout:
        """Turns states into shapes."""
        if self.arm is None:
            return MarkerReadout(self.marker_count, self.capture.arc_lengths)
        return RodReadout(self.arm)

    @cached_property
    def id(self) -> str:
        """A digest of what the model computes. States are valid only for the same id."""
        return digest(*contents(self))

    def with_id(self, known: str) -> BackboneModel:
        """Give a model that was just built the id that it is known by, and return it.

        The id is no field, so a model derived by ``dataclasses.replace`` computes its own.
        """
        vars(self)["id"] = known
        return self

    @cached_property
    def settling_time(self) -> float:
        """The time (s) in which a wrong start fades to 5 %."""
        return -3 * self.time_step / math.log(max(self.system.spectral_radius, 1e-9))

    def for_markers(self, count: int) -> BackboneModel:
        """Return the model for ``count`` markers: its own if that many, else evenly spaced ones."""
        return self if count == self.marker_count else self.with_even_markers(count)

    def with_even_markers(self, count: int) -> BackboneModel:
        """Return the model with markers evenly spaced on the backbone, the last at the tip.

        It keeps the id, since its states are this model's.
        """
        count = integer("the count of markers", count, least=1, most=MAX_MARKERS)
        if self.arm is None:
            if count == self.marker_count:
                return self
            raise InputError(
                f"a model fitted from data alone knows only its own {self.marker_count} markers, "
                f"not {count}"
            )
        places = self.arm.even_arc_lengths(count)
        capture = replace(self.capture, arc_lengths=places, offsets=np.zeros((count, 3)))
        return replace(self, capture=capture).with_id(self.id)

    def input_limits(self, margin: float = RANGE_MARGIN) -> Array:
        """Return the range (2, inputs), widened on both sides by a fraction of its span."""
        span = self.input_range[1] - self.input_range[0]
        span = np.where(span > 0, span, span.max())
        return self.input_range + margin * np.array([-span, span])

    def check_inputs(self, inputs: Array) -> Array:
        """Return inputs (..., inputs) as floats, or say what is wrong with them."""
        inputs = array("inputs", inputs, finite=False)
        count = inputs.shape[-1] if inputs.ndim else 1
        if inputs.ndim == 0 or count != self.input_count:
            raise InputError(f"the model takes {self.input_count} inputs, got {count}")
        least, most = self.input_limits(ABSURD_SPANS)
        bad = np.argwhere(~((inputs >= least) & (inputs <= most)))
        if len(bad):
            value, index = inputs[tuple(bad[0])], bad[0][-1]
            low, high = self.input_range[:, index]
            why = f"far outside {low:g} to {high:g}" if np.isfinite(value) else "not finite"
            raise InputError(f"input {index + 1} is {value:g}, which is {why}")
        return inputs

    def held_inputs(self, times: Array, inputs: Array) -> tuple[Array, Array]:
        """Return times (s) and rows of inputs, each of which acts until the next."""
        if self.capture.sampled_inputs:
            return interpolated_inputs(times, inputs, self.time_step)
        return times, inputs

    def markers(self, states: Array) -> Array:
        """Return the markers (..., markers, 3) as the capture system would see these states."""
        readout, capture = self.readout, self.capture
        if type(states) is not np.ndarray or states.dtype != float:
            states = array("states", states)
        # The fit passes only the leading values, which give the shape.
        if not states.ndim or states.shape[-1] not in (self.system.state_size, readout.size):
            raise InputError(
                f"the model's state has {self.system.state_size} values, got {states.shape}"
            )
        if isinstance(readout, MarkerReadout):
            return readout.positions(states)
        frames = readout.frames(states, capture.arc_lengths) if capture.has_offsets else None
        return capture.to_capture_frame(readout.positions(states, capture.arc_lengths), frames)

    def run(self, times: Array, inputs: Array, at: Array | None = None) -> tuple[Array, Array]:
        """Return the states at ``at`` (default: ``times``), and whether each is in range.

        The run starts at rest. Row k of ``inputs`` acts from ``times[k]`` to ``times[k + 1]``.
        A ``Stream`` gives the same states, one input at a time.
        """
        inputs, times = self.check_inputs(inputs), array("times", times)
        if inputs.ndim != 2 or times.shape != inputs.shape[:1] or not len(times):
            raise InputError("there must be one row of inputs for each time, and at least one")
        if np.any(np.diff(times) < 0):
            raise InputError("times must not go back")
        at = np.maximum((times if at is None else array("at", at, (None,))) - times[0], 0.0)
        times, step = times - times[0], self.time_step
        duration = max(at.max(initial=0), times[-1] if self.capture.sampled_inputs else 0.0)
        if duration > MAX_STEPS * step:
            raise InputError(
                f"a run of {duration:g} s is over the limit of {MAX_STEPS * step:g} s; "
                "is time in seconds?"
            )
        times, inputs = self.held_inputs(times, inputs)
        index = np.floor(at / step + 1e-7).astype(int)
        held = grid_inputs(times, inputs, step, index.max(initial=0))
        grid, inside = self.system.rollout(self.system.rest(inputs[:1])[0], held)
        states, in_range = grid[index], np.append(True, inside)[index]
        fraction = at / step - index
        partial = np.flatnonzero(fraction > 1e-7)
        for rows in np.array_split(partial, len(partial) // 2000 + 1) if len(partial) else ():
            mean = mean_inputs(times, inputs, index[rows] * step, at[rows])
            after, in_range[rows] = self.system.step_many(states[rows], mean)
            states[rows] = self.readout.between(states[rows], after, fraction[rows, None], step)
        least, most = self.input_limits()
        allowed = np.all((inputs >= least) & (inputs <= most), axis=1)
        return states, in_range & allowed[np.searchsorted(times, at, side="right") - 1]

    def predict(self, times: Array, inputs: Array, at: Array | None = None) -> Array:
        """Return the markers (rows, markers, 3) that a capture system would record at ``at``."""
        at = array("times", times, (None,)) if at is None else array("at", at)
        return self.markers(self.run(times, inputs, at - self.capture.lag)[0])
