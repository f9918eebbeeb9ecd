"""How well markers show a touch, a payload and a tendon's fault.

Name some of the parts to run only those. MODELS names a folder that keeps the fitted models.
"""

import pickle
import sys
from dataclasses import replace
from itertools import product

import numpy as np
from common import DATA, show
from fitted import FOLDER, LEVELS, PLANTS, drawing, fitted, plant_model, seeds
from hardware_loop import HardwareLoop
from plant_support import episode_of, hardware_arm, held_for_a_while
from support import loads_seen, push_scores, spans_of, with_faults

from softbot_models.backbone.estimation.load import Cause
from softbot_models.backbone.identification.excitation import excitation
from softbot_models.recordings import Episode, read_recording
from softbot_models.rod import load_arm, simulate

RUBBING = load_arm(DATA / "rubbing_arm/true_arm.yaml")
STRAIGHT = (replace(RUBBING.sections[0], rest_curvature=(0, 0)),)
#: The arms that were recorded. The lab arm is the rubbing one, straight and without friction.
TRUE = {
    "lab_arm": replace(RUBBING, friction=0.0, sections=STRAIGHT),
    "rubbing_arm": RUBBING,
    "two_sections": load_arm(DATA / "two_sections/true_arm.yaml"),
}


def loads_of(name, script, rng, acting=None, true=None, spoil=None):
    model, acting = fitted(name), script.inputs if acting is None else acting
    markers = simulate(true or TRUE[name], script.times, acting, model.capture.arc_lengths)
    markers = spoil(markers, rng) if spoil else rng.normal(markers, 2e-4)
    return loads_seen(model, Episode.from_rows(script.times, script.inputs, markers))[0]


def pushes():
    rows = [("", "found", "made up", "delay", "force error", "place")]
    models = {name: fitted(name) for name in ("lab_arm", "rubbing_arm")}
    models |= {name: plant_model(kind) for kind, name in PLANTS.items()}
    for name, model in models.items():
        scores, invented = push_scores(model, DATA / name)
        delay, error, place = np.median(scores, axis=0)
        figures = f"{1e3 * delay:.0f} ms", f"{100 * error:.1f} %", f"{1e3 * place:.1f} mm"
        rows.append((name, len(scores), invented, *figures))
    show("Pushes: medians", rows)


def false_touches():
    rows = [("", "false touches", "least force")]
    for name in TRUE:
        script = excitation(fitted(name).arm, 600, seed=11)
        loads = loads_of(name, script, np.random.default_rng(0), spoil=with_faults)
        least = np.nanmedian([load.least_force for load in loads])
        rows.append((name, len(spans_of([x.cause > 0 for x in loads])), f"{1e3 * least:.0f} mN"))
    show("Ten minutes of ordinary motion, with glitches and hidden markers", rows)


def untouched(kind, seed):
    """Yield the readings under a script and under jumps between its poses, after some drift."""
    module = hardware_arm()  # which the kept readings need too
    for seconds, steps in ((480, False), (120, True)):
        if not (path := FOLDER / f"{kind}{seed}_untouched_{seconds}.pickle").exists():
            script = excitation(drawing(kind), seconds, seed=20 + seed + steps, **LEVELS[kind])
            script = held_for_a_while(script, seed) if steps else script
            plant = module.Plant(seed, kind, age=240)
            path.write_bytes(pickle.dumps(module.record(plant, script.times, script.inputs)))
        yield pickle.loads(path.read_bytes())


def controlled(model, kind, seed, goals):
    """Return the loads while the controller goes to random goals, and rests about 10 s at each."""
    loop, loads = HardwareLoop(model, kind, seed), []
    poses = excitation(model.arm, 20, seed=seed, **LEVELS[kind]).inputs[200:-200]
    loop.enable()
    for goal in model.readout.tip(model.system.rest(loop.rng.choice(poses, goals))):
        loop.send(goal)
        for _ in range(1200):
            loop.run(0.01)
            loads.append(loop.state.load)
    return loads


def alarms(loads):
    least = np.nanmedian([load.least_force for load in loads])
    return f"{len(spans_of([load.cause > 0 for load in loads]))}; {1e3 * least:.0f} mN"


def plants():
    rows = [("", "a script, 8 min", "steps, 2 min", "the controller, 2 min")]
    for kind, seed in product(PLANTS, seeds(range(1, 6))):
        model = plant_model(kind, seed)
        runs = map(episode_of, untouched(kind, seed))
        loads = *(loads_seen(model, run)[0] for run in runs), controlled(model, kind, seed, 10)
        rows.append((f"{kind}{seed}", *map(alarms, loads)))
        print(rows[-1], file=sys.stderr, flush=True)
    show("False touches and faults, and the least force, with the faults of hardware", rows)


def trunk():
    loads = loads_seen(fitted("trunk"), read_recording(DATA / "trunk/test.csv")[0])[0]
    print(f"trunk: {100 * np.mean([load.cause > 0 for load in loads]):.1f} % of samples flagged")


def payloads():
    rows, rng = [("", "within 1 g at 2 s", "greatest error")], np.random.default_rng(0)
    for name in ("lab_arm", "rubbing_arm"):
        true, errors = TRUE[name], []
        for case, mass in enumerate(np.linspace(0.005, 0.03, 20)):
            loaded = replace(true, payload=true.payload + mass)
            loads = loads_of(name, excitation(true, 2, seed=case), rng, true=loaded)
            errors.append(1e3 * abs(loads[-1].payload - mass))
        rows.append((name, f"{np.less(errors, 1).sum()} of 20", f"{np.nanmax(errors):.2f} g"))
    show("Payloads of 5 to 30 g", rows)


def faults():
    rows, rng = [("", "tendons named")], np.random.default_rng(0)
    for name in ("lab_arm", "rubbing_arm"):
        true, named = TRUE[name], []
        for case in range(48):
            script, tendon = excitation(true, 3.5, 2, 33, seed=100 + case), case % 3
            acting = script.inputs.copy()
            if case % 2:
                acting[200:, tendon] = 0.0
            else:
                script.inputs[200:, tendon] = script.inputs[200, tendon]
            said = [(x.cause, x.tendon) for x in loads_of(name, script, rng, acting) if x.touched]
            named.append(2 * said.count((Cause.TENDON, tendon)) > len(said))
        rows.append((name, f"{sum(named)} of {len(named)}"))
    show("Snapped tendons and frozen load cells", rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or (
        "pushes",
        "false_touches",
        "plants",
        "trunk",
        "payloads",
        "faults",
    ):
        globals()[part]()
