"""Each actuator keeps the interface, and obeys its equation."""

from dataclasses import dataclass

import numpy as np
import pytest
from actuator_support import Swashplate
from numpy.testing import assert_allclose

from softbot_models.actuators import Actuator, Chain, DeadTime, Lag
from softbot_models.common import InputError
from softbot_models.parameters import value_at, with_values

STEP = 0.01


@dataclass(frozen=True)
class Pulley(Actuator):
    """It has no state, and defines only the rollout."""

    input_size = 1

    def rest(self, inputs, time_step):
        return inputs[..., :0], inputs * [0.02, -0.01] + [0.0, 0.01]

    def rollout(self, start, inputs, time_step):
        return np.empty((len(inputs) + 1, *start.shape)), self.steady_outputs(inputs)


KINDS = [
    DeadTime((0.0, 0.013, 0.03)),
    DeadTime((0.02,), longest=0.02),
    Lag((0.0, 0.05)),
    Pulley(),
    Chain((DeadTime((0.015, 0.02)), Swashplate(), Lag((0.01, 0.02, 0.03)))),
    Chain((Lag((0.1,)), Pulley())),
]
each_kind = pytest.mark.parametrize("actuator", KINDS, ids=lambda kind: type(kind).__name__)


@each_kind
@pytest.mark.parametrize("batch", [(), (4,), (2, 3)])
@pytest.mark.parametrize("steps", [0, 1, 12])
def test_a_rollout_is_its_steps(actuator, batch, steps):
    rng = np.random.default_rng(0)
    state = rng.normal(size=(*batch, actuator.state_size(STEP)))
    inputs = rng.normal(size=(steps, *batch, actuator.input_size))
    states, outputs = actuator.rollout(state, inputs, STEP)
    assert outputs.shape == (steps, *batch, actuator.output_size)
    assert_allclose(states[0], state)
    for row, after, output in zip(inputs, states[1:], outputs, strict=True):
        state, acting = actuator.step(state, row, STEP)
        assert_allclose(np.append(state, acting), np.append(after, output), atol=1e-12)


@each_kind
def test_it_stays_at_rest(actuator):
    inputs = np.arange(1.0, actuator.input_size + 1)
    rest = actuator.rest(inputs, STEP)
    assert_allclose(np.hstack(actuator.step(rest[0], inputs, STEP)), np.hstack(rest))
    assert_allclose(actuator.response(np.tile(inputs, (9, 1)), STEP)[-1], rest[1])


@each_kind
def test_its_jacobians_predict_a_change(actuator):
    size = actuator.state_size(STEP)
    point, change = np.random.default_rng(1).normal(size=(2, size + actuator.input_size))
    before, after = (
        np.hstack(actuator.step(*np.split(at, [size]), STEP)) for at in (point, point + change)
    )
    jacobian = actuator.jacobians(*np.split(point, [size]), STEP)
    assert_allclose(jacobian @ change, after - before, atol=1e-7)


@each_kind
def test_each_parameter_moves_the_outputs_and_keeps_the_size_of_the_state(actuator):
    inputs = np.random.default_rng(2).normal(size=(30, actuator.input_size))
    for parameter in actuator.parameters():
        value = value_at(actuator, parameter.path)
        moved = with_values(
            actuator, {parameter.path: parameter.moved(value, -0.1 if value else 0.1)}
        )
        assert moved.state_size(STEP) == actuator.state_size(STEP)
        assert np.abs(moved.response(inputs, STEP) - actuator.response(inputs, STEP)).max() > 1e-4


def test_a_dead_time_shifts_a_ramp_by_any_time():
    times, first = STEP * np.arange(20.0)[:, None], DeadTime((0.02,))
    for delay in np.linspace(0, 0.05, 41):
        changed = with_values(first, {"delay[0]": delay})
        assert changed.state_size(STEP) == first.state_size(STEP)
        assert_allclose(changed.response(times, STEP)[6:], times[6:] - delay, atol=1e-12)
    longer = with_values(first, {"delay[0]": 0.1})
    assert_allclose(longer.response(times, STEP)[-1], times[-1] - 0.1)


def test_a_lag_follows_a_step_exponentially():
    _, outputs = Lag((0.05,)).rollout(np.zeros(1), np.ones((30, 1)), STEP)
    assert_allclose(outputs[:, 0], 1 - np.exp(-STEP * np.arange(1, 31) / 0.05))


def test_the_inputs_range_keeps_every_output_in_its_own():
    low, high = np.array([-0.02, -0.02]), np.array([0.04, 0.015])
    assert_allclose(KINDS[-1].input_range(low, high), [[-0.5], [2.0]])
    assert np.array_equal(Lag((0.1, 0.2)).input_range(low, high), [low, high])


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Lag((0.1, -0.1)), r"lag\[1\] must be at least 0"),
        (lambda: DeadTime((np.nan,)), r"delay\[0\] must be finite"),
        (lambda: DeadTime(()), "number of values of delay"),
        (lambda: Chain(()), "at least one"),
        (lambda: Chain((Pulley(), Lag((0.1,)))), "Pulley has 2 outputs, but Lag takes 1"),
    ],
)
def test_bad_values_are_refused(build, cause):
    with pytest.raises(InputError, match=cause):
        build()
