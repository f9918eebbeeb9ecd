"""Holding the sensors of the arm's shape against each other, before the filter believes them.

The filter follows whatever it is given, so its own state cannot show that a sensor is wrong. A free
run beside it can: a load takes all sensors away from that run together, and a fault takes one.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from softbot_models.backbone.dynamics.force_port import ForcePort
from softbot_models.backbone.estimation.kalman.belief import Belief, Measurement, Transition
from softbot_models.backbone.estimation.kalman.filter import Filter
from softbot_models.backbone.estimation.kalman.repeated_steps import RepeatedSteps
from softbot_models.backbone.estimation.load import Cause, Load
from softbot_models.backbone.estimation.sensor_faults.departures import (
    Departure,
    DepartureGauge,
    lengths,
)
from softbot_models.backbone.estimation.sensor_faults.suspects import Part, SuspectTest
from softbot_models.backbone.sensors import Imu, Markers
from softbot_models.common import Array

_OR_LOAD = "or something acts on the arm: the sensors cannot tell which"


class Finding(NamedTuple):
    """Why a part is set aside."""

    since: int  # the step
    confirmed: int  # the last step at which it was found wrong
    tilted: int  # the last at which more than its heading was
    certain: bool  # that no load explains it
    swapped_with: str = ""


class Reference(NamedTuple):
    """What is carried from step to step. It is never changed, so it can be rewound."""

    state: Array  # of the free run
    departures: Mapping[str, Departure] = {}
    findings: Mapping[Part, Finding] = {}
    judged: int = 0  # the step of the last test
    doubted: frozenset[Part] = frozenset()  # in use, though a fault explains them as a load does
    doubted_since: int = 0
    misled: int = 0  # the last step at which a part was set aside that the filter had followed


@dataclass(eq=False)
class CrossCheck:
    """Sets aside markers, bodies and IMUs that are frozen, swapped or at odds with the others.

    It also takes each IMU's heading off. With markers alone it does nothing. Times are in s, and
    departures in the tolerances of a ``DepartureGauge``.

    Args:
        filter: Whose sensors they are.
        model_step: Of its model, for the free run.
        far: Departures from which a part is tested: as they are, and smoothed.
        certain: The evidence from which no load explains them.
        likely: That from which a part is set aside all the same, if the others are calm.
        cleared: That below which no fault explains them.
        abrupt: What a jump between two samples adds to it; so does being set aside already.
        swapped: The share of two IMUs' squared tilts that exchanging them leaves at most.
        interval: Between two tests, unless a part jumps.
        patience: For which a doubt must last to be reported.
        recent: For which a measurement bears witness.
        probation: For which a part must agree before it is used again, at most.
        realign: For which only an IMU's heading must be wrong, before that is found anew.
        forget: Without any sensor but markers, after which the free run is dropped.
    """

    filter: Filter
    model_step: RepeatedSteps
    far: tuple[float, float] = (4.5, 2.5)
    certain: float = 15.0
    likely: float = 2.5
    cleared: float = -6.0
    abrupt: float = 8.0
    swapped: float = 0.2
    interval: float = 0.05
    patience: float = 0.12
    recent: float = 0.25
    probation: float = 1.0
    realign: float = 3.0
    forget: float = 5.0

    def __post_init__(self) -> None:
        self._model = model = self.filter.model
        self._step, self._test = model.time_step, SuspectTest()
        self._port = ForcePort(model.system, model.readout, self.filter.errors)
        self._gauges = {
            name: DepartureGauge(model, channel.sensor)
            for name, channel in self.filter.channels.items()
            if channel.of_shape and model.mechanics
        }
        self._shared = np.r_[model.system.layout["drift"], model.readout.layout.payload]

    def step(
        self,
        reference: Reference | None,
        belief: Belief,
        move: Transition,
        measurements: Sequence[Measurement],
        felt: bool,
    ) -> tuple[Reference | None, Sequence[Measurement]]:
        """Return the reference after a step, and its measurements as the filter should take them.

        Args:
            reference: Before the step; None until another sensor than the markers has measured.
            belief: The filter's, before the step.
            move: The filter's step, not yet corrected.
            measurements: Of that step.
            felt: Whether sensors of another kind feel a load, which then explains what it can.
        """
        model, step = self._model, move.step
        if reference is None:
            if all(each.name == Markers.name for each in measurements) or not self._gauges:
                return None, measurements
            reference = Reference(move.before.copy())
            reference.state[self._port.rows] = 0.0
        others = [each.step for name, each in reference.departures.items() if name != Markers.name]
        if others and (step - max(others)) * self._step > self.forget:
            return self.step(None, belief, move, measurements, felt)
        before = reference.state.copy()
        before[self._shared] = move.before[self._shared]
        after, departures = self.model_step(before, move.inputs)[0], dict(reference.departures)
        led, jumped = self.filter.is_led(belief, step), False
        for fraction, name, values, *_ in measurements:
            if name in self._gauges and not np.isnan(values).all():
                free = model.readout.between(before, after, fraction, self._step)
                sure = None
                if led and name != Markers.name:
                    sure = move.before + fraction * (move.after - move.before)
                found = self._gauges[name].after(departures.get(name), step, values, free, sure)
                departures[name] = found
                jumped = jumped or bool(found.abrupt.any())
        reference = reference._replace(state=after, departures=departures)
        overdue = step - reference.judged - self.interval / self._step  # steps
        if (jumped or overdue >= 0) and self._apart(departures, step) <= 1 + max(overdue, 0) / 4:
            reference = self._judged(reference, belief, step, felt)
        return reference, [self._screened(reference, each) for each in measurements]

    def amended(
        self, load: Load, reference: Reference, belief: Belief, step: int, untouched: bool
    ) -> Load:
        """Return the load, with both causes where the sensors cannot tell a fault from a touch.

        ``untouched`` says that sensors of another kind would feel a load, and do not.
        """
        unsure = {part: each.since for part, each in reference.findings.items() if not each.certain}
        parts = {**dict.fromkeys(reference.doubted, reference.doubted_since), **unsure}
        parts = {part: at for part, at in parts.items() if (step - at) * self._step > self.patience}
        if self.filter.is_led(belief, step):
            parts = {part: at for part, at in parts.items() if part[0] == Markers.name}
        if not parts:
            return load
        if untouched and not reference.doubted:
            return load
        size = max(
            math.hypot(*np.nan_to_num(reference.departures[name].now[index]))
            * (self._gauges[name].tolerance * self._gauges[name].lever)
            for name, index in parts
        )
        text = f"{self._named(sorted(parts))} may be knocked askew, {_OR_LOAD}"
        return load._replace(
            cause=Cause.UNKNOWN,
            touched=load.touched or bool(unsure),
            disagreement=float(np.fmax(load.disagreement, size)),
            message=f"{text}; {load.message}" if load.touched else text,
        )

    def sample(self, reference: Reference, step: int) -> tuple[Array, Array] | None:
        """Return this step's departures (rows,) as moves of the tip in m, and their Jacobian.

        That is (rows, coordinates). There are none while any sensor is in doubt.
        """
        readout, residuals, jacobians = self._model.readout, [], []
        for name, each in reference.departures.items():
            if each.step == step and name != Markers.name and not each.frozen.any():
                gauge, rows = self._gauges[name], slice(2 if each.heading else None)
                jacobian = gauge.sensor.jacobian(readout, reference.state)
                residuals.append(gauge.lever * gauge.tolerance * each.now.ravel()[rows])
                jacobians.append(gauge.lever * jacobian[rows, readout.layout.coordinates])
        if reference.findings or reference.doubted or not residuals:
            return None
        return np.concatenate(residuals), np.vstack(jacobians)

    def _apart(self, departures: Mapping[str, Departure], step: int) -> int:
        """Return the steps between the sensors' latest samples.

        Under a push, a slower sensor's would still show the arm as it was, and so blame the others.
        """
        ages = [step - each.step for each in departures.values()]
        recent = [age for age in ages if age * self._step <= self.recent] or [0]
        return max(recent) - min(recent)

    def _judged(self, reference: Reference, belief: Belief, step: int, felt: bool) -> Reference:
        """Find the wrong parts anew, and take back those that have agreed for long enough."""
        departures, earlier = dict(reference.departures), reference.findings
        heard = {n: d for n, d in departures.items() if (step - d.step) * self._step <= self.recent}
        if (markers := belief.tracks.get(Markers.name)) and markers.outcome.own_fault:
            heard.pop(Markers.name, None)
        wrong, doubted = self._wrong(heard, reference, felt)
        findings, misled = {}, reference.misled
        for part in {*earlier, *wrong}:
            (name, index), last = part, earlier.get(part)
            departure, found = departures[name], last or Finding(step, step, step, False)
            if part in wrong:
                certain, other = wrong[part]
                tilted = not departure.heading or math.hypot(*departure.now[0, :2]) > self.far[1]
                found = Finding(
                    found.since,
                    step,
                    step if tilted else found.tilted,
                    certain or found.certain,
                    other or found.swapped_with,
                )
                misled = misled if last or departure.abrupt[index] else step
            probation = min(found.confirmed - found.since, self.probation / self._step)
            upright = departure.heading and (step - found.tilted) * self._step > self.realign
            if not upright and step - found.confirmed <= probation:
                findings[part] = found
            elif upright:
                departures[name] = self._gauges[name].realigned(departure)
        since = reference.doubted_since if reference.doubted else step
        return Reference(reference.state, departures, findings, step, doubted, since, misled)

    def _wrong(
        self, heard: Mapping[str, Departure], reference: Reference, felt: bool
    ) -> tuple[dict[Part, tuple[bool, str]], frozenset[Part]]:
        """Return the wrong parts, with certainty and any partner in a swap, and those in doubt."""
        quick = any((lengths(each.now) > self.far[0]).any() for each in heard.values())
        if not (quick or any((lengths(each.mean) > self.far[1]).any() for each in heard.values())):
            return {}, frozenset()
        values, far = {}, set()
        for name, each in heard.items():
            for index, row in enumerate(each.now if quick else each.mean):
                size = np.fmin(math.hypot(*row), math.hypot(*each.now[index]))
                if np.isnan(each.now[index]).any() or each.frozen[index]:
                    continue
                if size > self.far[1]:
                    far.add((name, index))
                if size > self.far[1] or not each.repeats[index]:  # else it may be frozen
                    values[name, index] = row
        if not far or all(name == Markers.name for name, _ in values):
            return {}, frozenset()
        if swapped := self._swapped(heard, far):
            return swapped, frozenset()
        parts, evidence = self._test(values, self._bends(reference.state, values), frozenset(far))
        rest = [math.hypot(*row) for part, row in values.items() if part not in parts]
        calm = bool(rest) and 2 * max(rest) < min(math.hypot(*values[part]) for part in parts)
        known = all(part in reference.findings for part in parts)
        # If the others are far too, the arm may swing in a shape that no steady load gives.
        alone = parts == far and len({name for name, _ in parts}) == 1
        if evidence > self.certain and (calm or known or alone):
            return dict.fromkeys(parts, (True, "")), frozenset()
        if felt and not known:
            return {}, frozenset()
        sudden = known or all(heard[name].abrupt[index] for name, index in parts)
        if any(name == Markers.name for name, _ in parts) and not known:
            return {}, parts if calm and evidence > self.likely else frozenset()
        if (calm or (known and rest)) and evidence + sudden * self.abrupt > self.likely:
            return dict.fromkeys(parts, (False, "")), frozenset()
        least = self.cleared if parts == far else self.abrupt  # else it takes a load as well
        return {}, parts if evidence > least or len(values) == 1 else frozenset()

    def _swapped(
        self, heard: Mapping[str, Departure], far: set[Part]
    ) -> dict[Part, tuple[bool, str]]:
        """Return two IMUs of which each tilts as the other should."""
        for pair in itertools.combinations([name for name in heard if heard[name].heading], 2):
            own = crossed = 0.0
            for name, other in (pair, pair[::-1]):
                gauge, ours = self._gauges[name], heard[name]
                tilt = gauge.sensor.residual(heard[other].measured, ours.predicted)[:2]
                crossed += tilt.dot(tilt) / gauge.tolerance**2
                own += ours.now[0, :2].dot(ours.now[0, :2])
            if crossed < self.swapped * own and all((name, 0) in far for name in pair):
                return {(name, 0): (True, other) for name, other in (pair, pair[::-1])}
        return {}

    def _bends(self, state: Array, parts: Mapping[Part, Array]) -> dict[Part, Array]:
        """Return what each part would read of the bends that the unknown forces give.

        Tendons may hold or go slack, so there are bends with their stiffness and without. Each
        kind is scaled to move the tip by the model's usual error.
        """
        physics, readout, errors = self._port.physics, self._model.readout, self.filter.errors
        assert physics is not None
        inject = errors.inject[self._port.rows]
        sizes = np.sqrt((inject.dot(errors.process_noise) * inject).sum(axis=1))
        signs, tip = self._port.matrix(state) * sizes, physics.tip.jacobians(physics.strains(state))
        kinds = [each.dot(signs) for each in (physics.shapes, physics.bends)]
        bends = np.hstack([each / np.linalg.norm(tip[0][0].dot(each)) for each in kinds])
        bends *= self._gauges[Markers.name].tolerance
        rows = {}
        for name in {name for name, _ in parts}:
            gauge = self._gauges[name]
            jacobian = gauge.sensor.jacobian(readout, state)[:, readout.layout.coordinates]
            rows[name] = jacobian.dot(bends).reshape(-1, 3, bends.shape[1]) / gauge.tolerance
        return {(name, index): rows[name][index] for name, index in parts}

    def _screened(self, reference: Reference, measurement: Measurement) -> Measurement:
        """Return a measurement less its heading, with the parts that are set aside and why."""
        name, departure = measurement.name, reference.departures.get(measurement.name)
        if departure is None or np.isnan(measurement.values).all():
            return measurement
        if departure.heading:
            level = Imu.turned(measurement.values, -departure.heading.angle)
            measurement = measurement._replace(values=level)
        found = {part: each for part, each in reference.findings.items() if part[0] == name}
        frozen = [(name, index) for index, flag in enumerate(departure.frozen.tolist()) if flag]
        frozen = [] if name == Markers.name else frozen  # the predictor hides those, and says so
        if not (found or frozen):
            return measurement
        count, texts = len(departure.now), []
        whole = len(found) > 1  # what is wrong with two parts hardly spares the rest
        aside = [whole or (name, index) in found for index in range(count)]
        for _, index in frozen:
            aside[index] = True
        if frozen:
            texts.append(f"{self._named(frozen)} set aside: frozen while the arm moves")
        if askew := sorted(found.keys() - frozen):
            why = self._why(name, found[askew[0]])
            texts.append(f"{name if whole else self._named(askew)} set aside: {why}")
        rows = np.repeat(aside, len(measurement.values) // count)
        return measurement._replace(aside=rows, fault="; ".join(texts))

    def _why(self, name: str, finding: Finding) -> str:
        if finding.swapped_with:
            return f"swapped with {finding.swapped_with}; check their topics or columns"
        if name == Markers.name:
            return (
                "at odds with the model and the other sensors; if the cameras or the base have"
                " moved, run `softbot align`"
            )
        if finding.certain:
            return "at odds with the model and the other sensors; check for a knock or a flip"
        return f"knocked askew, {_OR_LOAD}"

    def _named(self, parts: Sequence[Part]) -> str:
        names = []
        for name, group in itertools.groupby(parts, key=lambda part: part[0]):
            numbers = " and ".join(str(index + 1) for _, index in group)
            whole = isinstance(self._gauges[name].sensor, Imu)
            names.append(name if whole else f"{name} {numbers}")
        return " and ".join(names)
