"""The test arm with the faults of hardware, which lies beside the outside data."""

import importlib.util
import sys

import numpy as np
import pytest
from support import SECOND, SHARED, STEP

from softbot_models.backbone.identification.excitation import excitation
from softbot_models.control import CommandGate, DriveLimits
from softbot_models.control.gate.script import ScriptRun
from softbot_models.recordings import Episode
from softbot_models.recordings.streams import LOAD_CELLS, ORIENTATIONS, imu_name
from softbot_models.rod import load_arm

PLANT = SHARED.parent / "plant" / "hardware_arm.py"


def hardware_arm():
    """Return the plant's module, or skip the test."""
    pytest.importorskip("mujoco", reason="mujoco is not installed")
    if not PLANT.is_file():
        pytest.skip(f"the test arm is not at {PLANT}")
    if "hardware_arm" not in sys.modules:
        spec = importlib.util.spec_from_file_location("hardware_arm", PLANT)
        sys.modules["hardware_arm"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    return sys.modules["hardware_arm"]


def drawing_of(plant, folder):
    (path := folder / "drawing.yaml").write_text(plant.drawing())
    return load_arm(path)


def episode_of(readings):
    """Return the inputs and markers of the plant's readings."""
    columns = zip(*((each.time, each.inputs, each.markers) for each in readings), strict=True)
    return Episode.from_rows(*map(np.array, columns))


def streams_of(reading, sensors):
    """Return a reading's values by stream, for some of markers, orientations, load_cells, imus."""
    kinds = {
        "markers": {"markers": reading.markers.ravel()},
        "orientations": {ORIENTATIONS: reading.orientations.ravel()},
        "load_cells": {LOAD_CELLS: reading.tensions},
        "imus": {imu_name(number): turn for number, turn in enumerate(reading.imus, start=1)},
    }
    return {name: values for kind in sensors for name, values in kinds[kind].items()}


def hand_over(predictor, name, stamp, values):
    """Give a predictor one sample of any stream."""
    if name == "markers":
        predictor.observe(stamp, values)
    else:
        predictor.measure(name, stamp, values)


def play_on(plant, arm, script):
    """Play a script through a gate with default limits. Return its fault, and the time taken."""
    gate, now = CommandGate(DriveLimits(*arm.input_range)), SECOND
    gate.read(now, plant.read().inputs)
    run = ScriptRun(gate, gate.start(now), [script])
    while (command := run.step(now := now + STEP)) is not None:
        gate.read(now + STEP, plant.step(command).inputs)
    return gate.fault, now / SECOND - 1


def random_script(arm, seconds, seed, steps=False):
    """Return `softbot excite`'s script, or one that jumps between the same poses."""
    script = excitation(arm, seconds, seed=seed)
    return held_for_a_while(script, seed) if steps else script


def held_for_a_while(script, seed):
    """Return a script that holds a row for up to 2 s, and then jumps to the row that is due."""
    starts = np.append(0, np.cumsum(np.random.default_rng(seed).integers(5, 200, 2000)))
    rows = starts[np.searchsorted(starts, np.arange(len(script.times)), side="right") - 1]
    return type(script).from_rows(script.times, script.inputs[rows])
