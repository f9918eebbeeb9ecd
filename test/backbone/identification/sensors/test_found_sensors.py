"""A fit finds the load cells, orientations and IMUs of a recording, and leaves out wrong ones."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from rod_support import plain_model
from scipy.spatial.transform import Rotation
from support import MOTOR_ARM, smooth_pulls

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.rod import rod_model
from softbot_models.backbone.identification import fit_model
from softbot_models.backbone.identification.alignment import in_moved_frame
from softbot_models.backbone.identification.calibration.arm_parameters import Scope
from softbot_models.backbone.identification.calibration.calibration import Calibration
from softbot_models.backbone.identification.calibration.joint import joined
from softbot_models.backbone.identification.clock_offset import shifted
from softbot_models.backbone.identification.first_guess import Guess
from softbot_models.backbone.identification.refresh.sensors import with_renewed_sensors
from softbot_models.backbone.identification.sensors.choice import described_sensors
from softbot_models.backbone.identification.sensors.marker_places import tip_alone
from softbot_models.backbone.identification.sensors.matching import matched, suited
from softbot_models.backbone.identification.sensors.screening import screened
from softbot_models.backbone.sensors import Imu, LoadCells, Orientations
from softbot_models.cli.fit_report import describe
from softbot_models.parameters import with_values
from softbot_models.recordings import Episode
from softbot_models.rod import Arm, Section, Tendon

TIMES = np.arange(401) / 100
GAINS, ZEROS = np.linspace(0.97, 1.03, 6), np.linspace(-0.2, 0.3, 6)
MOUNTINGS = np.array([[0, 0, 0.1], [3.0, 0, 0], [1, -2, 0.5], [0, 1.5, 0]])
CELLS, BODIES = "load_cells", "orientations"


def true_model():
    return plain_model("motor with friction")


def true_sensors(model):
    cells = slice(model.input_count)
    sensors = (
        LoadCells(gains=GAINS[cells], zeros=ZEROS[cells], noise_std=0.02),
        Orientations(arc_lengths=model.capture.arc_lengths, mountings=MOUNTINGS, noise_std=0.003),
        Imu(name="imu1", arc_length=0.15, mounting=(2.0, 1.0, -1.0), latency=0.08),
        Imu(name="imu2", arc_length=0.3, mounting=(0.0, 3.0, 0.0)),
    )
    return [sensor.placed(model.arm, model.capture) for sensor in sensors]


def recorded(model, times, inputs):
    rng, measured = np.random.default_rng(0), {}
    for sensor in true_sensors(model):
        latency = 0.0 if model.settled else sensor.latency
        states = model.run(times, inputs, times - latency)[0]
        values = sensor.predict(model.readout, states)
        if isinstance(sensor, LoadCells):
            values = rng.normal(values, sensor.noise_std)
        else:
            blur = Rotation.from_rotvec(rng.normal(0, sensor.noise_std, (values.size // 4, 3)))
            heading = Rotation.from_rotvec([0, 0, 2.5 * isinstance(sensor, Imu)])
            turns = heading * Rotation.from_quat(values.reshape(-1, 4)) * blur
            values = turns.as_quat().reshape(values.shape)
        measured[sensor.name] = times, values
    markers = rng.normal(model.predict(times, inputs), 1e-4)
    return Episode(times, inputs, times, markers, measurements=measured)


@cache
def run():
    return recorded(true_model(), TIMES, smooth_pulls(TIMES, 1))


def changed(**changes):
    """The run with only these streams, each after its function."""
    streams = run().measurements
    measured = {name: (TIMES, how(streams[name].values.copy())) for name, how in changes.items()}
    return replace(run(), measurements=measured)


def found_in(episode):
    model = true_model()
    described = described_sensors([episode], model.arm, model.capture)
    sensors, episodes, notes = screened(described, [episode])
    sensors, further = matched(model, sensors, episodes)
    return suited(model, sensors, episodes)[0], " | ".join(notes + further)


def angles(first, second):
    return (Rotation.from_rotvec(first).inv() * Rotation.from_rotvec(second)).magnitude()


def put(columns, values):
    def change(stream):
        stream[:, columns] = values(stream) if callable(values) else values
        return stream

    return change


def test_each_sensor_is_calibrated_whatever_way_round_it_is_mounted():
    (cells, bodies, *imus), notes = found_in(run())
    assert not notes
    assert cells.gains == pytest.approx(GAINS, abs=0.02)
    assert cells.zeros == pytest.approx(ZEROS, abs=0.03)
    assert cells.noise_std == pytest.approx(0.02, rel=0.5)
    assert angles(bodies.mountings, MOUNTINGS).max() < 0.002
    assert bodies.noise_std == pytest.approx(0.003, rel=0.15)
    for imu, true in zip(imus, true_sensors(true_model())[2:], strict=True):
        assert angles(imu.mounting, true.mounting) < 0.01
        assert imu.latency == pytest.approx(true.latency, abs=0.003)
        assert imu.noise_std == pytest.approx(0.005, rel=0.15)


def test_load_cells_may_read_in_any_unit_and_sign():
    (cells,), notes = found_in(changed(load_cells=lambda values: 5000 - 800 * values))
    assert not notes and cells.gains == pytest.approx(-800 * GAINS, rel=0.02)
    assert cells.zeros == pytest.approx(5000 - 800 * ZEROS, abs=25)


def calibration_of(episode, lag=0.0, faults=False):
    guess = Guess(MOTOR_ARM, replace(true_model().capture, lag=lag), 0.0, ())
    return Calibration(MOTOR_ARM, guess, [episode], False, scope=Scope(faults=faults))


def test_load_cells_in_counts_are_kept_but_set_no_scale_of_forces():
    model, episode = true_model(), changed(load_cells=lambda values: 800 * values)
    sensors, episodes, _ = screened(
        described_sensors([episode], model.arm, model.capture), [episode]
    )
    before = calibration_of(episode)
    after, (cells,), (note,) = joined(before, sensors, episodes, lambda _: (model, episodes))
    assert after is before and "--load-cell-scale" in note
    assert cells.gains == pytest.approx(800 * GAINS, rel=0.02)


def test_the_servos_get_the_latency_of_load_cells_as_their_dead_time():
    cells, _, imu, _ = true_sensors(true_model())
    short = run().during(0, 0.3)
    calibration = calibration_of(run(), 0.1, True).with_sensors([replace(cells, latency=0.03), imu])
    calibration.refine([short], 0)
    lag = calibration.capture.lag
    calibration.settle_drive()
    assert calibration.arm.motors[0].delay == pytest.approx(0.03)
    assert [each.latency for each in calibration.setup.sensors] == pytest.approx([0, 0.05])
    assert calibration.capture.lag == pytest.approx(lag - 0.03)


def knocked(values):
    turned = Rotation.from_quat(values[250:, 12:]) * Rotation.from_rotvec([0.2, 0, 0])
    return np.vstack([values[:250, 12:], turned.as_quat()])


@pytest.mark.parametrize(
    ("name", "change", "unused", "note"),
    [
        (CELLS, put(2, 1.5), (2,), "load cell 3 is left out: it never changes"),
        (CELLS, put(0, np.nan), (0,), "load cell 1 is left out: it has too few"),
        (CELLS, put([0, 1], lambda v: v[:, [1, 0]]), (0, 1), "tension of tendon 2"),
        (CELLS, put(4, np.random.default_rng(1).normal(0, 50, 401)), (4,), "no gain and zero"),
        (BODIES, put(slice(4), [0, 0, 0, 1]), (0,), "marker 1 is left out: it never changes"),
        (BODIES, put(slice(12, 16), lambda v: v[:, :4]), (3,), "it turns with marker 1"),
        (BODIES, put(slice(12, 16), lambda v: v[:, [15, 12, 13, 14]]), (3,), "x, y, z, w"),
        (BODIES, put(slice(12, 16), knocked), (3,), "it turned by 11 deg"),
        (BODIES, put(slice(4), np.nan), (0,), ""),
    ],
)
def test_a_cell_or_a_body_at_fault_is_named_and_the_others_go_on(name, change, unused, note):
    (sensor,), notes = found_in(episode := changed(**{name: change}))
    assert sensor.unused == unused and note in notes
    assert notes.count("left out") == len(unused) * bool(note)
    masked = sensor.masked(np.ones(episode.measurements[name].values.shape[1]))
    assert np.isnan(masked).sum() == len(unused) * (1 if name == CELLS else 4)


@pytest.mark.parametrize(
    ("changes", "note"),
    [
        ({"imu2": lambda values: values[[0] * len(values)]}, "imu2 is left out: it never changes"),
        ({"imu2": lambda values: values[::-1]}, "imu2 is left out"),
        ({CELLS: lambda values: values[:, :5]}, "it has 5 values, and this arm needs 6"),
    ],
)
def test_a_whole_sensor_at_fault_is_left_out(changes, note):
    sensors, notes = found_in(changed(**changes))
    assert not sensors and note in notes


def test_swapped_imus_are_put_right():
    first, second = (run().measurements[name] for name in ("imu1", "imu2"))
    imus, notes = found_in(replace(run(), measurements={"imu1": second, "imu2": first}))
    assert [imu.arc_length for imu in imus] == pytest.approx([0.3, 0.15])
    assert imus[1].latency == pytest.approx(0.08, abs=0.003) and "imu2 turns with" in notes


def test_orientations_follow_the_cameras_when_those_move_in_space_or_time():
    model, move = replace(true_model(), sensors=true_sensors(true_model())), np.eye(4)
    move[:3, :3] = Rotation.from_rotvec([0.3, 0, 1]).as_matrix()
    assert in_moved_frame(model, move).sensors[1].turn == pytest.approx([0.3, 0, 1])
    measured = shifted(run(), 2.0).measurements
    assert (measured[BODIES].times[0], measured["imu1"].times[0]) == (-2, 0)


def test_a_refresh_renews_the_sensors_of_its_run_and_keeps_the_others():
    cells, _, first, second = true_sensors(true_model())
    old = replace(true_model(), sensors=(cells, replace(second, mounting=(0.0, 2.8, 0.0))))
    new, changes = with_renewed_sensors(old, [changed(imu1=np.array, imu2=np.array)])
    assert changes == ["imu1 is new to the model", "imu2 has a new calibration"]
    assert new.sensors[0] is cells and angles(new.sensors[1].mounting, second.mounting) < 0.01
    assert angles(new.sensors[2].mounting, first.mounting) < 0.01


@pytest.mark.slow
@pytest.mark.parametrize(("marker", "is_tip"), [(3, True), (1, False)])
def test_one_marker_is_the_tip_only_if_it_moves_as_the_tip_does(marker, is_tip):
    episode = replace(run(), markers=run().markers[:, [marker]])
    assert tip_alone(MOTOR_ARM, [episode], False) == is_tip


@pytest.mark.slow
def test_load_cells_give_the_scale_of_forces_and_the_fit_lists_its_sensors():
    tendons = [
        Tendon(0.009, angle, 40, None, None, 4000, (-0.008, 0.01)) for angle in (0, 120, 240)
    ]
    section = Section(0.3, 9e-4, 55e9, 21e9, 0.02)
    drawing = Arm.of_sections([section], (0, 0, 9.81), tendons, drive="displacement")
    true = with_values(drawing, {f"tendons[{i}].stiffness": 6000 for i in range(3)})
    true = replace(true, youngs_modulus=70e9)
    known = true, Capture.ideal(true.even_arc_lengths(4)), true.input_range, np.eye(3), {}
    inputs = np.random.default_rng(1).uniform(-0.004, 0.004, (24, 3))
    inputs += np.linspace(-2e-4, 2e-3, 24)[:, None] - inputs.mean(axis=1, keepdims=True)
    poses = recorded(rod_model(*known, 0.01, 3, settled=True), 3.0 * np.arange(24), inputs)
    poses.measurements["imu1"].values[:] = poses.measurements["imu1"].values[0]
    with pytest.warns(UserWarning, match="imu1 is left out"):
        fitted = fit_model([poses], drawing, settled=True, learn=False)
    assert fitted.arm.tendon_stiffnesses == pytest.approx(true.tendon_stiffnesses, rel=0.1)
    assert fitted.arm.youngs_modulus == pytest.approx(true.youngs_modulus, rel=0.1)
    assert [sensor.name for sensor in fitted.sensors] == [CELLS, BODIES, "imu2"]
    assert angles(fitted.sensors[1].mountings, MOUNTINGS).max() < 0.03
    text = describe(fitted)
    assert "without cameras, IMUs cannot see a slow turn about gravity" in text
    assert "load cell 3" in text and "orientation of marker 4" in text and "sensors[" not in text
