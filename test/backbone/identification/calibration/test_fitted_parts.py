"""An actuator and a sensor that the package does not know are fitted, saved and loaded."""

import json
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from support import free_run_error

from softbot_models.actuators import Actuator, Chain, Lag
from softbot_models.backbone import load_model, save_model
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.rod import rod_model
from softbot_models.backbone.identification import fit_model
from softbot_models.backbone.identification.excitation import excitation
from softbot_models.backbone.io.parts import part_from_dict, part_to_dict
from softbot_models.backbone.sensors import Sensor
from softbot_models.common import InputError
from softbot_models.parameters import Parameter
from softbot_models.recordings import Episode
from softbot_models.rod import load_arm

STEP = 0.01


@dataclass(frozen=True)
class Valves(Actuator):
    """Two inputs pull three tendons, and a slow leak takes a share of them."""

    leak: float
    leak_time: float = 2.0

    input_size = 2

    def parameters(self):
        return (Parameter("leak", 0.3, least=0.0), Parameter("leak_time", 0.5, logarithmic=True))

    def rest(self, inputs, time_step):
        return inputs, self._tensions(inputs, inputs)

    def step(self, state, inputs, time_step):
        return state + time_step / self.leak_time * (inputs - state), self._tensions(state, inputs)

    def _tensions(self, state, inputs):
        return (inputs - self.leak * state) @ np.array([[1.0, 0.0, 0.3], [0.0, 1.0, 0.3]])


@dataclass(frozen=True, eq=False, kw_only=True)
class Potentiometer(Sensor):
    """The tip's distance along a direction, in volts."""

    gain: float = 10.0
    zero: float = 0.0
    direction: np.ndarray = field(default_factory=lambda: np.array([0.6, 0.8, 0.0]))

    def parameters(self):
        return Parameter("gain", 0.5, logarithmic=True), Parameter("zero", 1.0, unit="V")

    def predict(self, readout, states):
        return self.gain * readout.tip(states) @ self.direction[:, None] + self.zero


TRUE = Valves(0.3, 1.2), Potentiometer(name="pot", noise_std=2e-3, gain=12.5, zero=0.4)
DESCRIBED = Valves(0.1), Potentiometer(name="pot", noise_std=2e-3)


def recorded(seconds, seed, settled=False):
    arm, rng = load_arm(), np.random.default_rng(seed)
    capture = Capture.ideal(arm.even_arc_lengths(3))
    rod = rod_model(arm, capture, arm.input_range, np.eye(3), {}, STEP, 4)
    script = excitation(arm, seconds, seed=seed)
    times, inputs = script.times, script.inputs[:, :2]
    if settled:
        times, inputs = 2.0 * np.arange(30), rng.uniform(0, 20, (30, 2))
        states = rod.settle(TRUE[0].steady_outputs(inputs))[0]
    else:
        states = rod.run(times, TRUE[0].response(inputs, STEP))[0]
    markers, volts = rod.markers(states), TRUE[1].predict(rod.readout, states)
    measured = {"pot": (times[::3], rng.normal(volts, 2e-3)[::3])}
    return Episode(times, inputs, times, rng.normal(markers, 1e-4), measurements=measured)


@pytest.fixture(scope="module")
def fitted():
    return fit_model([recorded(8, 1)], load_arm(), actuator=DESCRIBED[0], sensors=DESCRIBED[1:])


@pytest.mark.slow
def test_their_parameters_are_found_in_motion(fitted):
    actuator, (sensor,) = fitted.system.actuator, fitted.sensors
    assert (actuator.leak, actuator.leak_time) == pytest.approx((0.3, 1.2), rel=0.03)
    assert (sensor.gain, sensor.zero) == pytest.approx((12.5, 0.4), rel=0.02)
    fixed = {value["name"] for value in fitted.report["calibration"] if value["fixed_by_data"]}
    assert fixed >= {"actuator.leak", "sensors[0].gain"}
    assert fitted.input_count == 2 and free_run_error(fitted, recorded(4, 2)) < 1.0


@pytest.mark.slow
def test_a_sensor_is_calibrated_on_settled_poses():
    poses = recorded(3, 1, settled=True)
    model = fit_model([poses], load_arm(), settled=True, actuator=TRUE[0], sensors=DESCRIBED[1:])
    assert (model.sensors[0].gain, model.sensors[0].zero) == pytest.approx((12.5, 0.4), rel=0.02)
    predicted = model.predict(poses.times, poses.inputs, settled=True)
    assert predicted == pytest.approx(poses.markers, abs=1e-3)


@pytest.mark.slow
def test_the_model_file_keeps_them_and_names_a_kind_that_it_does_not_know(fitted, tmp_path):
    save_model(fitted, path := tmp_path / "model.npz")
    loaded, run = load_model(path), recorded(3, 3)
    assert loaded.id == replace(loaded).id == fitted.id != replace(fitted, sensors=TRUE[1:]).id
    assert loaded.system.actuator == fitted.system.actuator
    assert np.array_equal(*(each.predict(run.times, run.inputs) for each in (loaded, fitted)))
    arrays = dict(np.load(path))
    for old, new, cause in [
        (b"Valves", b"Pumps", "actuator is of the kind 'Pumps'.*Lag"),
        (b"Potentiometer", b"Encoder", "sensor is of the kind 'Encoder'"),
        (b'"leak_time":', b'"time":', "damaged"),
    ]:
        header = np.frombuffer(arrays["header"].tobytes().replace(old, new), np.uint8)
        np.savez(path, **{**arrays, "header": header})
        with pytest.raises(InputError, match=cause):
            load_model(path)


def test_a_part_comes_back_from_plain_data_or_is_refused():
    def again(part, family):
        return part_from_dict(json.loads(json.dumps(part_to_dict(part, family))), family)

    chain = Chain((Lag((0.1, 0.2)), Valves(np.float64(0.3))))
    assert again(chain, Actuator) == chain
    assert again(TRUE[1], Sensor).direction.tolist() == [0.6, 0.8, 0.0]
    with pytest.raises(InputError, match=r"cannot hold Valves\.leak"):
        part_to_dict(Valves(print), Actuator)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"actuator": Lag((0.1,) * 3)}, "turns 3 inputs into 3, but the recordings have 2"),
        ({"actuator": TRUE[0], "sensors": [replace(TRUE[1], name="imu")]}, "'imu'; they have pot"),
        ({"actuator": TRUE[0], "method": "linear"}, "fits no actuator"),
    ],
)
def test_parts_that_do_not_suit_the_recording_are_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        fit_model([recorded(3, 1)], load_arm(), **arguments)
