"""Values that predict alike: a motor's lag and a latency, and the base's turn and the tendons'."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.rod import rod_model
from softbot_models.backbone.identification.calibration.arm_parameters import Scope
from softbot_models.backbone.identification.calibration.calibration import Calibration
from softbot_models.backbone.identification.calibration.procedure import result_of
from softbot_models.backbone.identification.excitation import excitation
from softbot_models.backbone.identification.first_guess import Guess
from softbot_models.backbone.sensors import Imu, Orientations
from softbot_models.parameters import with_values
from softbot_models.recordings import Episode
from softbot_models.rod import Arm, Marker, Motor, Section, Tendon

ARM = Arm.of_sections(
    [Section(0.25, 0.01, 1e6, 3.5e5, 0.08)],
    (0, 0, 9.81),
    [Tendon(0.008, angle, 4) for angle in (0, 120, 240)],
    damping=2e-4,
    markers=(Marker(0.25),),
    fixed=("creep", "hysteresis", "friction", "compression"),
)
TIP = Capture(ARM.marker_arc_lengths, ARM.marker_offsets)


def tip_of(arm, latency, noise):
    script = excitation(ARM, 4, seed=1)
    model = rod_model(arm, replace(TIP, lag=latency), arm.input_range, np.eye(3), {}, 0.01, 4)
    markers = np.random.default_rng(0).normal(model.predict(script.times, script.inputs), noise)
    return Episode.from_rows(script.times, script.inputs, markers)


def linearised(episode, lag, drawing=ARM):
    """Return a calibration that starts with a servo, and whose markers trail by ``lag`` in all."""
    guess = Guess(drawing, replace(TIP, lag=lag), 0.0, ())
    calibration = Calibration(drawing, guess, [episode], False, scope=Scope(faults=True))
    calibration.refine([episode], 0)
    return calibration


def test_a_lag_that_makes_the_sensor_lead_its_arm_becomes_latency():
    fixed = [f"motors[{i}].{key}" for i in range(3) for key in ("backlash", "max_rate")]
    drawing = replace(ARM, motors=(Motor(),) * 3, fixed=(*ARM.fixed, *fixed))
    before = linearised(tip_of(ARM, 0.012, 2e-4), 0.012, drawing)
    assert before.capture.lag < 0 < before.arm.motors[0].lag
    after = before.without_false_lag()
    assert not any(motor.lag or motor.delay for motor in after.arm.motors)
    assert after.capture.lag == pytest.approx(0.012, abs=0.004)


@pytest.mark.slow
def test_a_lag_that_the_data_shows_stays_although_the_markers_clock_is_early():
    episode = tip_of(replace(ARM, motors=(Motor(lag=0.08),) * 3), -0.05, 5e-5)
    calibration = linearised(episode, 0.03)
    calibration.refine([episode], 6)
    kept = calibration.without_false_lag()
    assert kept.arm.motors[0].lag == pytest.approx(0.08, rel=0.15)
    assert kept.capture.lag == pytest.approx(-0.05, abs=0.012)


@pytest.mark.parametrize(("lag", "stated"), [(0.1, 0.0), (0.0, 0.02)])
def test_a_lag_stays_if_no_sensor_is_that_late_or_the_arm_file_states_it(lag, stated):
    drawing = replace(ARM, motors=(Motor(lag=stated),) * 3)
    calibration = linearised(tip_of(ARM, lag + stated, 5e-4), lag, drawing)
    assert calibration.without_false_lag() is calibration


def test_one_misplaced_tendon_does_not_turn_the_base_frame():
    episode = tip_of(with_values(ARM, {"tendons[0].angle_deg": 4.0}), 0.0, 1e-4)
    calibration = linearised(episode, 0.0)
    calibration.prune()
    calibration.refine([episode], 3)
    sensors = (
        Orientations(arc_lengths=TIP.arc_lengths, mountings=np.array([[1.0, -2.0, 0.5]])),
        Imu(name="imu1", arc_length=0.25, mounting=(0.0, 2.8, 0.0)),
    )
    calibration = calibration.with_sensors(sensors)

    def turn_and_readings():
        rod = result_of(calibration, [episode], False)
        states = rod.model.system.rest(episode.inputs[100::60])
        readings = [sensor.predict(rod.model.readout, states) for sensor in rod.sensors]
        return np.degrees(calibration.setup.capture.turn[2]), rod.model.markers(states), readings

    held, markers, readings = turn_and_readings()
    calibration.align()
    turn, same_markers, same_readings = turn_and_readings()
    assert held > 2 and abs(turn) < 0.6
    assert same_markers == pytest.approx(markers, abs=1e-7)
    for sensor, *both in zip(sensors, readings, same_readings, strict=True):
        assert sensor.centred(sensor.residual(*both)) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(("twist", "turns"), [(3, True), (93, True), (30, False)])
def test_a_body_that_is_mounted_nearly_squarely_has_a_say_in_that_turn(twist, turns):
    mounting = Rotation.from_euler("xz", [180, twist], degrees=True).as_rotvec()
    body = Orientations(arc_lengths=TIP.arc_lengths, mountings=mounting[None])
    calibration = Calibration(ARM, Guess(ARM, TIP, 0.0, ()), [tip_of(ARM, 0.0, 1e-4)], False)
    calibration = calibration.with_sensors([body])
    calibration.align()
    # The weights are 1 / spread^2 of the mounting, the capture frame and the tendons' angles.
    weights = np.degrees(0.05) ** -2, np.degrees(0.03) ** -2, 3 * 5.0**-2
    expected = -3 * weights[0] / sum(weights) * turns
    assert calibration.arm.tendons[0].angle_deg == pytest.approx(expected, abs=0.01)
