"""IMUs, bodies and markers correct a model together, and a wrong one is named and set aside."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import sensed_arm
from scipy.spatial.transform import Rotation
from support import STEP, smooth_pulls

from softbot_models.backbone import CorrectedStream
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.estimation.ageing.drift import with_drift
from softbot_models.backbone.estimation.lag import stream_at_stamp
from softbot_models.backbone.estimation.load import Cause
from softbot_models.backbone.estimation.sensor_faults.heading import Heading, HeadingTracker
from softbot_models.backbone.estimation.sensor_faults.sensor_status import Use
from softbot_models.backbone.estimation.unseen import UnseenError
from softbot_models.backbone.sensors import Imu
from softbot_models.backbone.sensors.blind_spots import blind_spots

TIMES = np.arange(700) / 100
PULLS = 0.5 * smooth_pulls(TIMES + 2, 1)
IMUS = ("imu1", "imu2")
SHAPE = (*IMUS, "markers", "orientations")
FAULT = slice(60, 120)


@cache
def sensed_model():
    return with_drift(sensed_arm.sensed_model())


@cache
def truth(shorter=0.0):
    """Return the states of an arm whose first tendon is shorter (m) than the model's."""
    return sensed_model().run(TIMES, PULLS + shorter * np.eye(6)[0])[0]


def readings(states):
    model, rng = sensed_model(), np.random.default_rng(0)
    read = {each.name: each.predict(model.readout, states) for each in model.sensors}
    read["imu1"], read["imu2"] = Imu.turned(read["imu1"], 3.0), Imu.turned(read["imu2"], -1.0)
    read = {name: rng.normal(values, 5e-4) for name, values in read.items()}
    return read | {"markers": rng.normal(model.markers(states), 1e-4).reshape(len(states), -1)}


def run(read, names, states, steps=190, every=1):
    """Return the stream, and at each step the tip's error (m), the sensors and the load."""
    model = sensed_model()
    stream, errors, sensors, loads = CorrectedStream(model, 0, PULLS[0]), [], [], []
    for step in range(steps):
        for name in names:
            if name == "markers" or step % every == 0:
                stream.measure(name, step * STEP, read[name][step])
        tips = model.readout.tip(np.array([stream.push(step * STEP, PULLS[step]), states[step]]))
        errors.append(np.linalg.norm(tips[0] - tips[1]))
        sensors.append(stream.sensors)
        loads.append(stream.load)
    return stream, np.array(errors), sensors, loads


def knock(values, degrees, body=0):
    part = FAULT, slice(4 * body, 4 * body + 4)
    turn = Rotation.from_rotvec(np.radians([degrees, 0, 0]))
    values[part] = (Rotation.from_quat(values[part]) * turn).as_quat()


def aside(sensors):
    return {name for name, status in sensors.items() if status.reason}


def test_imus_of_any_heading_correct_the_tip_and_show_a_tendon_s_drift():
    states = truth(3e-4)
    stream, errors, sensors, _ = run(readings(states), IMUS, states, len(TIMES))
    tips = sensed_model().readout.tip(np.array([truth(), states]))
    assert errors[50:].mean() < 0.7 * np.linalg.norm(tips[0] - tips[1], axis=1).mean()
    assert not any(map(aside, sensors)) and sensors[-1]["markers"].use == Use.SILENT
    assert stream.correction_age == 0 and stream.marker_age == math.inf
    assert stream.watched_at == stream.stamp
    adapted = sensed_model().readout.tip(sensed_model().run(TIMES, PULLS + stream.check.zeros)[0])
    assert np.linalg.norm(adapted - tips[1]) < 0.9 * np.linalg.norm(tips[0] - tips[1])


def test_a_knocked_imu_is_named_and_never_passes_for_a_sound_arm():
    read = readings(truth())
    knock(read["imu2"], 8)
    _, errors, sensors, loads = run(read, IMUS, truth())
    assert errors.max() < 0.002 and aside(sensors[110]) == {"imu2"}
    assert sensors[110]["imu2"].use == Use.SET_ASIDE and sensors[110]["imu1"].use == Use.IN_USE
    assert not aside(sensors[-1]) and loads[-1].all_clear


def test_one_imu_cannot_tell_a_knock_from_a_touch_and_says_both():
    read = readings(truth())
    knock(read["imu2"], 8)
    stream, errors, _, loads = run(read, ["imu2"], truth(), 110)
    assert loads[-1].cause == Cause.UNKNOWN
    assert "imu2 may be knocked askew, or something acts on the arm" in loads[-1].message
    assert errors[-1] ** 2 < 7.8 * np.linalg.eigvalsh(stream.covariance(True))[0]


def test_swapped_imus_are_named_and_taken_back():
    read = readings(truth())
    read["imu1"][FAULT], read["imu2"][FAULT] = read["imu2"][FAULT], read["imu1"][FAULT].copy()
    _, errors, sensors, loads = run(read, IMUS, truth())
    assert "swapped with imu2" in sensors[110]["imu1"].reason and not loads[110].all_clear
    assert errors.max() < 0.002 and not aside(sensors[-1])


def test_a_frozen_or_silent_imu_is_named_and_the_other_goes_on():
    read = readings(truth())
    read["imu2"][20:100], read["imu2"][100:] = read["imu2"][20], np.nan
    _, errors, sensors, loads = run(read, IMUS, truth(), 210)
    assert "frozen" in sensors[99]["imu2"].reason and sensors[-1]["imu2"].use == Use.SILENT
    assert errors[99:].max() < 0.002 and loads[-1].watched


def test_a_flipped_body_is_set_aside_alone():
    read = readings(truth())
    knock(read["orientations"], 180, body=2)
    _, errors, sensors, _ = run(read, SHAPE, truth(), 110)
    status = sensors[-1]["orientations"]
    assert status.use == Use.IN_USE and status.reason.startswith("orientations 3 set aside")
    assert aside(sensors[-1]) == {"orientations"} and errors.max() < 0.001


def test_markers_that_the_others_contradict_are_set_aside_but_not_a_bend_that_all_show():
    bent = np.where((TIMES < 0.4)[:, None], truth(), truth(2e-3))
    read = readings(truth()) | {"markers": readings(bent)["markers"]}
    _, errors, sensors, _ = run(read, SHAPE, truth(), 80)
    assert aside(sensors[-1]) == {"markers"} and errors[-1] < 0.001
    _, errors, sensors, _ = run(readings(bent), SHAPE, bent, 80)
    assert not aside(sensors[-1]) and errors[-1] < 0.001


def test_a_heading_follows_drift_and_leaves_a_quick_turn_in_sight():
    tracker, heading, left = HeadingTracker(usual=0.015), Heading(3.1), []
    for time in np.arange(0, 120, 0.02):
        turn = 3.1 + math.radians(4) * time / 60 + 0.1 * (60 < time < 70)
        heading = tracker.after(heading, math.remainder(turn, math.tau), 0.02)
        left.append(heading.taken_off(turn))
    assert max(np.abs(left[:3000] + left[4500:])) < 0.006 and min(left[3001:3499]) > 0.1


def test_a_model_that_trails_its_sensors_is_published_ahead():
    model = sensed_model()
    early = replace(model, sensors=[replace(each, latency=-0.007) for each in model.sensors[2:]])
    stream = stream_at_stamp(early, 0, PULLS[0], 0.0)
    state = [stream.advance(step * STEP, PULLS[step]) for step in range(50)][-1]
    then, now = model.readout.tip(model.run(TIMES, PULLS, [0.497, 0.49])[0])
    assert np.linalg.norm(model.readout.tip(state) - then) < 0.1 * np.linalg.norm(now - then)


@pytest.mark.parametrize(
    ("names", "words"),
    [(IMUS, "turn about gravity"), (["imu1"], "beyond 0.16 m"), (["load_cells"], "taut tendon")],
)
def test_what_sensors_cannot_see_is_said(names, words):
    assert any(words in text for text in blind_spots(sensed_model(), names))
    assert not blind_spots(sensed_model(), [*names, "markers"])


def test_a_fit_with_sensors_on_the_arm_leaves_less_of_the_latency_unseen():
    capture = replace(Capture.ideal([0.3]), lag=0.02)
    tip, velocity = np.array([[0, 0, 0.3]]), np.array([[1.0, 0, 0]])
    assert UnseenError(capture).covariance(tip, velocity)[0, 0] == pytest.approx(0.014**2)
    timed = UnseenError(capture, sensed_model().sensors)
    assert timed.covariance(tip, velocity)[0, 0] == pytest.approx(0.004**2)


def test_slow_sensors_do_not_blame_the_markers_for_a_sudden_bend():
    jerk = np.outer(np.clip((TIMES - 0.61) / 0.05, 0, 1), [0.003, -0.0015, -0.0015, 0, 0, 0])
    states = sensed_model().run(TIMES[:100], (PULLS + jerk)[:100])[0]
    sensors, loads = run(readings(states), SHAPE, states, 100, every=5)[2:]
    assert not any(map(aside, sensors)) and loads[-1].touched
