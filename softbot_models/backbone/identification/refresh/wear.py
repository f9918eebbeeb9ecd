"""What changes in an arm and its drive over weeks: by how much, and how a mechanic would say it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from softbot_models.actuators import Actuator, Backlash, Chain, Servo, Transmission
from softbot_models.backbone.identification.calibration.arm_parameters import stated
from softbot_models.backbone.identification.refresh.parts import (
    described_arm,
    further_actuator,
    rebuilt,
)
from softbot_models.backbone.model import BackboneModel
from softbot_models.common import Array
from softbot_models.parameters import Parameter, declared, value_at, with_values
from softbot_models.rod import Arm

# Standard deviations of the priors. Those without a remark are of the logarithm.
_STIFFNESS = 0.15
_LOSS = 0.4  # damping, friction, a tendon's stretch, and a servo's values
_GAIN = 0.05
_SET = 0.05  # rad by which a section has bent for good
_PULL = 0.08  # of a tendon's distance from the backbone
_ZERO = 0.03  # of an input's span
_DELAY = 0.03  # s

#: Puts a value's change into words, given the old value and the new.
Words = Callable[[float, float], str]


@dataclass(frozen=True)
class _Hardware:
    """The root of the parameters' paths."""

    arm: Arm | None
    actuator: Actuator | None


class _Item(NamedTuple):
    parameter: Parameter
    words: Words | None  # None if another item of the same path tells of the change


class Wear:
    """Each value is a change from the old model, in standard deviations of its prior.

    Masses, lengths, gravity, the tendons' angles, creep and hysteresis stay, and so does whatever
    the arm file has ``fixed``. A model from data alone gets a gain and a zero for each input.

    Args:
        model: The old one, ``without_correction``.
    """

    def __init__(self, model: BackboneModel) -> None:
        self._model, arm, actuator = model, None, further_actuator(model)
        if model.mechanics is None:
            actuator = _with_transmission(actuator, model.input_count)
            items = list(_of_drive(actuator, np.ptp(model.input_range, axis=0)))
        else:
            arm = stated(described_arm(model))
            items = list(_of_arm(arm, model.settled))
            for own in declared(actuator, "actuator") if actuator else ():
                items.append(_Item(replace(own, optional="actuator"), _amount(own.path, own.unit)))
        self._old, self._items = _Hardware(arm, actuator), items
        self.parameters = [item.parameter for item in items]
        #: The groups that change in most arms. A load cell's zero passes for a bent backbone.
        self.usual_groups = ["zeros", "stiffness", "servo", *["set"] * (not model.motor_driven)]
        #: The least values (size,).
        self.lower_bounds = np.array(
            [p.deviations(value_at(self._old, p.path), p.least) for p in self.parameters]
        )

    def model(self, values: Array) -> BackboneModel:
        """Return the model for values (size,)."""
        if not values.any():
            return self._model
        new = self._hardware(values)
        return rebuilt(self._model, new.arm, new.actuator)

    def in_words(self, values: Array) -> list[str]:
        """Return a sentence for each change that values (size,) make, unless it is too small."""
        new = self._hardware(values)
        sentences = (
            words(value_at(self._old, parameter.path), value_at(new, parameter.path))
            for parameter, words in self._items
            if words
        )
        return list(filter(None, sentences))

    def _hardware(self, values: Array) -> _Hardware:
        changes: dict[str, float] = {}
        for index in np.flatnonzero(values):
            parameter = self.parameters[index]
            for path in (parameter.path, *parameter.along):
                before = changes.get(path, value_at(self._old, path))
                changes[path] = parameter.moved(before, float(values[index]))
        return with_values(self._old, changes)


def _of_arm(arm: Arm, settled: bool) -> Iterator[_Item]:
    """Yield the items in the order in which they are doubted: the likeliest to change come last."""

    def shared(paths: Sequence[str], kind: Parameter, words: Words | None) -> Iterator[_Item]:
        values = {path: value_at(arm, path) for path in paths if not arm.is_fixed(path)}
        if own := [f"arm.{path}" for path, v in values.items() if v or not kind.logarithmic]:
            yield _Item(replace(kind, path=own[0], along=tuple(own[1:])), words)

    def each(part: str, *keys: str) -> list[str]:
        return [f"{part}[{i}].{key}" for i in range(len(getattr(arm, part))) for key in keys]

    for motor in range(arm.input_count):
        wound = np.flatnonzero(np.array(arm.tendon_motors) == motor)
        paths = [f"tendons[{i}].{key}" for i in wound for key in ("offset", "end_offset")]
        words = _share(f"the lever arm of input {motor + 1}", "longer", "shorter")
        yield from shared(paths, _factor(_GAIN, "levers"), words)
    for index, section in enumerate(arm.sections):
        for axis, name in enumerate("xy"):
            kind = Parameter("", _SET / section.length, optional="set")
            size = np.degrees(section.length)
            words = _step(f"section {index + 1} rests bent by {{:+.1f}} deg about {name}", size)
            yield from shared([f"sections[{index}].rest_curvature[{axis}]"], kind, words)
    words = _share("the tendons' friction", "higher", "lower")
    yield from shared(["friction"], _factor(_LOSS, "friction"), words)
    if not settled:
        words = _share("the damping", "higher", "lower")
        paths = [*each("sections", "damping"), "damping"]
        yield from shared(paths, _factor(_LOSS, "damping"), words)
    if arm.motor_driven:
        words = _share("each tendon", "stiffer", "softer")
        yield from shared(each("tendons", "stiffness"), _factor(_LOSS, "stretch"), words)
    for name, kind, words in _DRIVE[: 1 if settled else None]:
        if any(getattr(motor, name) for motor in arm.motors):
            yield from shared(each("motors", name), kind, words)
    for index in range(len(arm.sections)):
        paths = [f"sections[{index}].{key}_modulus" for key in ("youngs", "shear")]
        words = _share(f"section {index + 1}", "stiffer", "softer")
        yield from shared(paths, _factor(_STIFFNESS, "stiffness"), words)
    if arm.motor_driven:
        kind = Parameter("", _PULL * max(t.offset for t in arm.tendons), optional="zeros")
        yield from shared(each("tendons", "pull_offset"), kind, None)
        for index, path in enumerate(each("tendons", "pull_offset")):
            yield from shared([path], kind, _length(index))


def _with_transmission(drive: Actuator | None, count: int) -> Chain:
    """Return a drive from data alone that acts the same, and ends in gains and zeros."""
    stages = drive.stages if isinstance(drive, Chain) else (drive,) if drive else ()
    if stages and isinstance(stages[-1], Transmission):
        return Chain(stages)
    return Chain((*stages, Transmission(tuple(range(count)), (1.0,) * count, (0.0,) * count, 0.0)))


def _of_drive(drive: Chain, spans: Array) -> Iterator[_Item]:
    last = f"actuator.stages[{len(drive.stages) - 1}]"
    for index in range(len(spans)):
        kind = replace(_factor(_GAIN, "gains"), path=f"{last}.pull_scale[{index}]")
        yield _Item(kind, _share(f"input {index + 1}", "stronger", "weaker"))
    for place, stage in enumerate(drive.stages):
        for name, kind, words in _DRIVE if isinstance(stage, (Servo, Backlash)) else ():
            field = "width" if name == "backlash" else name
            if any(getattr(stage, field, ())):
                first, *rest = (f"actuator.stages[{place}].{field}[{i}]" for i in range(len(spans)))
                yield _Item(replace(kind, path=first, along=tuple(rest)), words)
    for index in np.flatnonzero(spans).tolist():
        kind = Parameter(f"{last}.pull_offset[{index}]", _ZERO * spans[index], optional="zeros")
        text = f"the zero of input {index + 1} has moved by {{:+.1f}} % of its range"
        yield _Item(kind, _step(text, -100 / spans[index]))


def _factor(spread: float, group: str) -> Parameter:
    return Parameter("", spread, logarithmic=True, optional=group)


def _share(subject: str, more: str, less: str) -> Words:
    def words(old: float, new: float) -> str:
        percent = round(100 * (new / old - 1))
        return f"{subject} is {abs(percent)} % {more if percent > 0 else less}" * bool(percent)

    return words


def _step(text: str, unit: float) -> Words:
    return lambda old, new: text.format(size := unit * (new - old)) * bool(round(size, 1))


def _amount(subject: str, unit: str) -> Words:
    return lambda old, new: (
        f"{subject} went from {old:.3g} to {new:.3g} {unit}".strip()
        * (f"{old:.3g}" != f"{new:.3g}")
    )


def _length(tendon: int) -> Words:
    def words(old: float, new: float) -> str:
        growth = round(1e3 * (old - new), 2)
        way = "longer" if growth > 0 else "shorter"
        return f"tendon {tendon + 1} is {abs(growth):.2f} mm {way}" * bool(growth)

    return words


# What all motors share. Only the first shows in poses at rest.
_DRIVE = (
    ("backlash", _factor(_LOSS, "backlash"), _share("the backlash", "wider", "narrower")),
    ("max_rate", _factor(_LOSS, "speed"), _share("the servos' top speed", "higher", "lower")),
    (
        "delay",
        Parameter("", _DELAY, least=0.0, optional="servo"),
        _step("the servos' dead time has changed by {:+.1f} ms", 1e3),
    ),
    ("lag", _factor(_LOSS, "servo"), _share("the servos' lag", "longer", "shorter")),
)
