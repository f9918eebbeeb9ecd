"""Sensors that the package has never heard of correct its models."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import ROOT, STEP, smooth_tensions

from softbot_models.backbone import CorrectedStream, load_model
from softbot_models.backbone.estimation.pose import uncertain_poses
from softbot_models.backbone.evaluation import corrected_states
from softbot_models.backbone.sensors import Sensor
from softbot_models.common import InputError
from softbot_models.recordings import Episode

TIMES = np.arange(201) / 100
INPUTS = smooth_tensions(TIMES, seed=3) / 2


@dataclass(frozen=True, eq=False, kw_only=True)
class Attitude(Sensor):
    """The quaternion of a cross-section. Its residual is a rotation vector."""

    arc_length: float
    group_size = 3

    def predict(self, readout, states):
        frames = readout.frames(states, np.array([self.arc_length])).reshape(-1, 3, 3)
        return Rotation.from_matrix(frames).as_quat().reshape(*states.shape[:-1], 4)

    def residual(self, measured, predicted):
        pair = np.broadcast_arrays(measured, predicted)
        ours, theirs = (Rotation.from_quat(each.reshape(-1, 4)) for each in pair)
        return (ours * theirs.inv()).as_rotvec().reshape(*pair[0].shape[:-1], 3)


def with_attitudes(model):
    sensors = (
        Attitude(name="middle", noise_std=1e-3, arc_length=model.arm.length / 2),
        Attitude(name="tip", noise_std=np.full(3, 1e-3), arc_length=model.arm.length, latency=0.03),
    )
    return replace(model.with_even_markers(5), sensors=sensors)


@pytest.fixture(scope="module")
def sensed(model):
    return with_attitudes(model)


def true_states(model, times):
    return model.run(TIMES, INPUTS * [1.1, 0.95, 1.0], times)[0]


def readings(model):
    """At 250 Hz and at 30 Hz, off the model's grid."""
    found = {}
    for sensor, rate in zip(model.sensors, (250, 30), strict=True):
        times = np.arange(0.001, 2, 1 / rate).round(6)
        found[sensor.name] = (
            times + sensor.latency,
            sensor.predict(model.readout, true_states(model, times)),
        )
    return found


def tip_error(model, states):
    errors = model.readout.tip(states) - model.readout.tip(true_states(model, TIMES))
    return np.sqrt(np.square(errors[50:]).sum(axis=1).mean())


def test_a_new_sensor_corrects_the_model_with_markers_and_without(sensed):
    markers = sensed.markers(true_states(sensed, TIMES))
    markers[:, 2:] = np.nan

    def error(markers, measurements):
        episode = replace(Episode.from_rows(TIMES, INPUTS, markers), measurements=measurements)
        return tip_error(sensed, corrected_states(sensed, episode)[2])

    free = error(None, {})
    assert free > 0.005 and error(None, readings(sensed)) < 0.05 * free
    assert error(markers, readings(sensed)) < min(0.05 * free, 0.5 * error(markers, {}))


def run_with_delays(model, measurements, **delays):
    """Each measurement arrives its sensor's delay (s) after its stamp, or else at the end."""
    stream = CorrectedStream(model, 0, INPUTS[0])
    for step in range(1, len(TIMES)):
        for name, (times, values) in measurements.items():
            arrivals = np.clip(np.ceil((times + delays[name]) * 100), 1, len(TIMES) - 1)
            for row in np.flatnonzero(arrivals == step):
                stream.measure(name, round(times[row] * 1e9), values[row])
        stream.push(step * STEP, INPUTS[step])
    return stream


def test_the_delay_of_each_sensor_makes_no_difference_once_its_measurements_have_come(sensed):
    measurements = readings(sensed)
    prompt = run_with_delays(sensed, measurements, middle=0.0, tip=-0.03)
    late = run_with_delays(sensed, measurements, middle=0.02, tip=0.1)
    assert np.array_equal(prompt.state, late.state)
    assert np.trace(late.tip_covariance) < 1e-6 and late.load.watched


def test_every_measurement_of_a_step_counts_but_only_the_last_observed_markers(sensed):
    def variance(give, count):
        stream = CorrectedStream(sensed, 0, INPUTS[0])
        for _ in range(count):
            give(stream, sensed.markers(stream.state))
        stream.push(STEP, INPUTS[0])
        return np.trace(stream.tip_covariance)

    def measure(stream, markers):
        stream.measure("markers", STEP, markers.ravel())

    def observe(stream, markers):
        stream.observe(STEP, markers)

    assert variance(measure, 4) < 0.5 * variance(measure, 1)
    assert variance(observe, 4) == variance(measure, 1)


def test_a_glitch_of_a_new_sensor_is_left_out(sensed):
    measurements = readings(sensed)
    clean = run_with_delays(sensed, measurements, middle=0.0, tip=0.0)
    measurements["middle"][1][-5] = [0.6, 0, 0, 0.8]
    spoilt = run_with_delays(sensed, measurements, middle=0.0, tip=0.0)
    tips = sensed.readout.tip(np.array([clean.state, spoilt.state]))
    assert np.linalg.norm(tips[0] - tips[1]) < 5e-4


def test_a_new_sensor_corrects_a_pose_at_rest():
    model = with_attitudes(load_model(ROOT / "test/formats/model_2_settled_rod.npz"))
    sensors = [replace(sensor, noise_std=1e-6) for sensor in model.sensors]
    model, (low, high) = replace(model, sensors=sensors), model.input_range
    inputs = low + (high - low) * np.linspace(0.6, 0.2, len(low))
    free = model.system.rest(inputs[None])[0]
    count, poses_at = uncertain_poses(model, free, inputs)
    true = poses_at(np.ones((1, count)))[0]
    stream = CorrectedStream(model, 0, inputs)
    for sensor in model.sensors:
        stream.measure(sensor.name, 100 * STEP, sensor.predict(model.readout, true))
    tips = model.readout.tip(np.array([free, stream.push(100 * STEP, inputs)]))
    before, after = np.linalg.norm(tips - model.readout.tip(true), axis=1)
    assert stream.at_pose and after < 0.5 * before


def test_a_wrong_name_or_size_is_named(sensed):
    stream = CorrectedStream(sensed, 0, INPUTS[0])
    with pytest.raises(InputError, match="Did you mean 'middle'"):
        stream.measure("midle", STEP, [0, 0, 0, 1])
    with pytest.raises(InputError, match=r"tip must have the shape \(4,\)"):
        stream.measure("tip", STEP, [0, 0, 1])
