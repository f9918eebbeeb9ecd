"""How soon a payload is named on arms with the faults of hardware, and how well it is weighed.

Name some of the parts to run only those. MODELS names a folder that keeps the fitted models.
"""

import sys
from itertools import product

import numpy as np
from common import DATA, show
from fitted import FOLDER, LEVELS, PLANTS, plant_model, seeds
from plant_support import episode_of, hardware_arm
from support import loads_seen

from softbot_models.backbone import load_model, save_model
from softbot_models.backbone.estimation.load import Cause
from softbot_models.backbone.identification.excitation import excitation
from softbot_models.backbone.identification.fitting import fit_model
from softbot_models.recordings import read_recording
from softbot_models.rod import load_arm

HUNG, READ = 300, 600  # the samples, at 100 Hz, at which a mass is hung and its weight is read


def hung(kind, seed, mass, script_seed):
    """Return the loads from when a mass (kg) is hung on a moving arm, until it is read."""
    model, plant = plant_model(kind, seed), hardware_arm().Plant(seed, kind, age=240)
    script, readings = excitation(model.arm, 12, seed=script_seed, **LEVELS[kind]), [plant.read()]
    for row, command in enumerate(script.inputs[:READ]):
        plant.carry(mass * (row >= HUNG))
        readings.append(plant.step(command))
    return loads_seen(model, episode_of(readings))[0][HUNG:]


def plants():
    rows = [("", "mass", "named", "after, at most", "least error", "greatest error")]
    for kind, seed in product(PLANTS, seeds([1, 2, 3])):
        for grams in (10, 20, 30):
            runs = [hung(kind, seed, grams / 1e3, grams + case) for case in range(3)]
            named = [loads for loads in runs if loads[-1].cause == Cause.PAYLOAD]
            delays = [[x.cause for x in loads].index(Cause.PAYLOAD) / 100 for loads in named]
            errors = [1e5 * loads[-1].payload / grams - 100 for loads in named] or [np.nan]
            figures = (
                f"{max(delays, default=np.nan):.1f} s",
                *(f"{pick(errors):+.0f} %" for pick in (min, max)),
            )
            rows.append((f"{kind}{seed}", f"{grams} g", f"{len(named)} of {len(runs)}", *figures))
    show("A mass is hung on the moving arm, and read 3 s later", rows)


def trunk():
    def run(name):
        return read_recording(DATA / f"trunk/{name}.csv")[0]

    if not (path := FOLDER / "trunk_payload.npz").exists():
        arm = load_arm(DATA / "trunk/arm.yaml")
        save_model(fit_model([run("train"), run("payload_100g")], arm, payloads=[0, 0.1]), path)
    model, rows = load_model(path), [("", "named after", "of the time since", "least", "greatest")]
    for name in ("test", "circle", "circle_later", "payload_100g", "payload_300g"):
        grams = 1e3 * np.array([load.payload for load in loads_seen(model, run(name))[0]])
        if not len(named := np.flatnonzero(grams > 0)):
            rows.append((name, "never", "", "", ""))
            continue
        delay, share = named[0] * model.time_step, len(named) / (len(grams) - named[0])
        masses = (f"{pick(grams[named]):.0f} g" for pick in (min, max))
        rows.append((name, f"{delay:.1f} s", f"{100 * share:.1f} %", *masses))
    show("The measured trunk, fitted on train and on payload_100g with its mass", rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("plants", "trunk"):
        globals()[part]()
