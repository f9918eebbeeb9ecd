"""The fit without cameras, on simulated arms whose sensors are mounted any way round."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import MOTOR_ARM

from softbot_models.backbone import save_model
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.rod import rod_model
from softbot_models.backbone.identification import fit_model
from softbot_models.backbone.identification.excitation import excitation
from softbot_models.backbone.identification.first_guess.static_arm import adjusted
from softbot_models.backbone.identification.onboard.first_look import first_look
from softbot_models.backbone.identification.onboard.stand_ins import stand_ins
from softbot_models.backbone.identification.onboard.usable import onboard_sensors
from softbot_models.backbone.identification.preparation import rms
from softbot_models.backbone.sensors import Imu, LoadCells
from softbot_models.common import InputError
from softbot_models.recordings import Episode, write_csv
from softbot_models.rod import load_arm

MOUNTINGS = (1.0, -2.0, 0.5), (0.3, 0.4, -1.1)
DRAWING = load_arm()
ARMS = {"soft": adjusted(DRAWING, 0.8, np.array(DRAWING.gravity)), "motors": MOTOR_ARM}


def model_of(arm):
    return rod_model(arm, Capture.ideal([arm.length]), arm.input_range, np.eye(3), {}, 0.01, 3)


@cache
def recorded(kind):
    """Return six seconds without markers, the true tips, and the true sensors."""
    arm, rng = ARMS[kind], np.random.default_rng(0)
    model, script = model_of(arm), excitation(arm, 10, seed=1).during(0, 6)
    states, measured = model.run(script.times, script.inputs)[0], {}
    sensors = [
        Imu(name=f"imu{i}", arc_length=i * arm.length / 2, mounting=mounting, gravity=arm.gravity)
        for i, mounting in enumerate(MOUNTINGS, start=1)
    ]
    for heading, imu in enumerate(sensors, start=1):
        turns = Rotation.from_quat(imu.predict(model.readout, states))
        noise = Rotation.from_rotvec(rng.normal(0, 0.002, (len(states), 3)))
        turns = Rotation.from_rotvec([0, 0, heading]) * turns * noise
        measured[imu.name] = script.times, turns.as_quat()
    if arm.motor_driven:
        sensors.append(LoadCells(gains=np.ones(6), zeros=np.zeros(6)))
        tensions = rng.normal(sensors[-1].predict(model.readout, states), 0.02)
        measured["load_cells"] = script.times, tensions
    return replace(script, measurements=measured), model.readout.tip(states), tuple(sensors)


def with_streams(episode, **names):
    return replace(episode, measurements={k: episode.measurements[v] for k, v in names.items()})


def test_imus_alone_give_a_model_that_states_what_they_cannot_see():
    episode, tips, _ = recorded("soft")
    fixed = "creep", "hysteresis", "motors", "friction", "drag", "payload", "tendons"  # for speed
    model = fit_model([episode.during(0, 4)], replace(DRAWING, fixed=fixed), method="rod")
    error, drawn = (
        rms(each.predict(episode.times, episode.inputs)[:, -1] - tips)
        for each in (model, model_of(DRAWING))
    )
    assert error < min(0.01 * DRAWING.length, drawn / 3)
    assert error < model.held_out_error < 0.04 * DRAWING.length
    assert model.held_out_error > model.report["unseen_error"] > 1e-3
    assert 3 * model.errors.tip_floor**2 > model.report["unseen_error"] ** 2
    assert "fitted without cameras, on imu1, imu2" in model.report["notes"][-1]
    for imu, true in zip(model.sensors, MOUNTINGS, strict=True):
        assert imu.mounting == pytest.approx(true, abs=0.03)


def test_stand_ins_follow_the_sensors_and_are_hidden_in_their_silence():
    episode, tips, sensors = recorded("soft")
    early = {name: (t[:400], values[:400]) for name, (t, values) in episode.measurements.items()}
    model = model_of(DRAWING)
    points = stand_ins(model, sensors, replace(episode, measurements=early)).values[:, -1]
    free = model.predict(episode.times, episode.inputs)[:, -1]
    assert rms(points[:400] - tips[:400]) < 0.5 * rms(free[:400] - tips[:400])
    assert np.isnan(points[450:]).all()


def test_motors_that_turn_the_other_way_and_trail_their_commands_are_found():
    episode = recorded("motors")[0]
    episode = replace(episode, times=episode.times - 0.12, inputs=-episode.inputs)
    look = first_look(MOTOR_ARM, onboard_sensors([episode], MOTOR_ARM, ()), [episode], True)
    assert look.arm.tendons[0].pull_scale == -1 and look.lag == 0.12 and look.misfit < 0.1


def test_imus_in_the_wrong_order_are_named():
    episode = with_streams(recorded("motors")[0], imu1="imu2", imu2="imu1")
    with pytest.raises(InputError, match=r"imu1 is taken to sit at 0.15 m, .* near 0.3 m; imu2"):
        fit_model([episode], MOTOR_ARM)


def test_a_recording_of_other_inputs_is_refused():
    episode = recorded("motors")[0]
    other = excitation(MOTOR_ARM, 10, seed=5).during(0, 6).inputs
    with pytest.raises(InputError, match=r"misses the sensors .* is of this arm"):
        fit_model([replace(episode, inputs=other)], MOTOR_ARM)


def test_a_refusal_says_what_is_missing():
    episode = recorded("motors")[0]
    (times, turns), tensions = episode.measurements["imu1"], episode.measurements["load_cells"][1]
    frozen = replace(episode, measurements={"imu1": (times, 0 * turns + turns[0])})
    grams = replace(episode, measurements={"load_cells": (times, 102 * tensions)})
    for own, arm, words in (
        (episode, None, "no markers.*with --arm"),
        (episode, replace(MOTOR_ARM, gravity=(0, 0, 0)), "against gravity"),
        (frozen, MOTOR_ARM, "no markers; imu1 .* never changes"),
        (grams, MOTOR_ARM, "--load-cell-scale"),
    ):
        with pytest.raises(InputError, match=words):
            fit_model([own], arm)


def test_evaluate_and_predict_take_a_recording_without_markers(softbot):
    episode, _, sensors = recorded("motors")
    write_csv([episode], "run.csv")
    write_csv([Episode.from_rows(episode.times, episode.inputs)], "inputs.csv")
    cells = replace(sensors[2], zeros=np.array([0, 0.5, 0, 0, 0, 0]))
    save_model(replace(model_of(MOTOR_ARM), sensors=(*sensors[:2], cells)), "arm.npz")
    found = json.loads(softbot("evaluate", "run.csv", "--model", "arm.npz", "--json")[1])["sensors"]
    assert found["load cell 2"] == {"rms": pytest.approx(0.5, abs=0.02), "unit": "N"}
    assert found["load cell 1"]["rms"] < 0.03 and 0.002 < found["imu2"]["rms"] < 0.004
    assert "0.19 deg" in softbot("evaluate", "run.csv", "--model", "arm.npz")[1]
    assert "no markers" in softbot("evaluate", "inputs.csv", "--model", "arm.npz")[2]
    assert softbot("predict", "run.csv", "--model", "arm.npz", "-o", "tips.csv")[0] == 0
