"""The models that the benchmarks run. MODELS names a folder that keeps them between runs."""

import os
import re
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from common import DATA, run_softbot
from plant_support import hardware_arm

from softbot_models.backbone import load_model
from softbot_models.backbone.identification.excitation import excitation
from softbot_models.files import shipped
from softbot_models.rod import load_arm

FOLDER = Path(os.environ.get("MODELS") or tempfile.mkdtemp())
#: The kinds of the test arm with the faults of hardware, and the shared recordings of their seed 1.
PLANTS = {"A": "hardware_tension", "B": "hardware_motors"}
#: Low tensions: from a sum of about 48 N its own integration may chatter, and shake off friction.
LEVELS = {"A": {"pretension": 1, "amplitude": 20}, "B": {}}
#: The columns that each fit gets beside the time, as a pattern.
COLUMNS = {
    "all": r".*",
    "markers": r"(u|command|[xyz])\d",
    "commands": r"(command|[xyz])\d",
    "data_alone": r"(u|command|[xyz])\d",
    "tip_pose": r"u\d|q?[xyzw]4",
    "blind": r"(u|command|tension)\d|imu.*",
}


def seeds(default):
    """Return the seeds of the test arm that SEEDS lists, or else the given ones."""
    return [int(each) for each in os.environ.get("SEEDS", "").split()] or list(default)


@cache
def fitted(name):
    """Return the default fit on the training run in a folder of the outside data."""
    path, drawing = FOLDER / f"{name}.npz", DATA / name / "arm.yaml"
    drawing = shipped("config/reference_arm.yaml") if name == "lab_arm" else drawing
    if not path.exists():
        run_softbot("fit", DATA / name / "train.csv", "-o", path, "--arm", drawing)
    return load_model(path)


@cache
def drawing(kind):
    """Return the nominal arm of a kind, which is the same for all seeds."""
    return load_arm(DATA / PLANTS[kind] / "arm.yaml")


def training(kind, seed):
    """Return the path of a minute's recording of the test arm, with all its columns."""
    if seed == 1:
        return DATA / PLANTS[kind] / "train.csv"
    path, module = FOLDER / f"{kind}{seed}.csv", hardware_arm()
    if not path.exists():
        plant = module.Plant(seed, kind)
        plant.rng = np.random.default_rng([seed, 0])
        script = excitation(drawing(kind), 60, seed=1, **LEVELS[kind])
        readings = module.record(plant, script.times, script.inputs)
        module.write_csv(path, readings, script.inputs, "all")
    return path


def plant_model_path(kind, seed=1, fit="all"):
    """Return the file of a default fit of the test arm, on the ``COLUMNS`` of that name."""
    if (path := FOLDER / f"{kind}{seed}_{fit}.npz").exists():
        return path
    table = np.genfromtxt(training(kind, seed), delimiter=",", names=True)
    kept = [name for name in table.dtype.names if re.fullmatch(f"t|{COLUMNS[fit]}", name)]
    header, flags = ",".join(kept), ("--arm", DATA / PLANTS[kind] / "arm.yaml")
    if fit == "commands":
        header = header.replace("command", "u")
    elif fit == "data_alone":
        flags = ()
    elif fit == "tip_pose":
        header = re.sub(r"([xyzw])4", r"\g<1>1", header)
        flags += "--arc-lengths", str(drawing(kind).length)
    np.savetxt(data := path.with_suffix(".csv"), table[kept], "%.6f", ",", "\n", header, "", "")
    run_softbot("fit", data, "-o", path, *flags)
    return path


@cache
def plant_model(kind, seed=1, fit="all"):
    return load_model(plant_model_path(kind, seed, fit))
