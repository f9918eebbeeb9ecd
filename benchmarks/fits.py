"""What `softbot fit` reaches, with each part of it off in turn, and what it costs.

Name some of the parts to run only those. SOFTBOT_DATA names the folder of the outside data.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import DATA, run_softbot, show
from support import free_run_error, spring_at, tip_rms

from softbot_models.backbone import load_model
from softbot_models.backbone.evaluation import evaluate
from softbot_models.backbone.identification.checks.stability import rough_inputs
from softbot_models.backbone.identification.excitation import excitation
from softbot_models.files import shipped
from softbot_models.pipeline.predictor.predictor import Predictor, PredictorSettings
from softbot_models.recordings import Episode, read_recording, write_csv
from softbot_models.rod import Rod, load_arm, simulate

ARM, REFERENCE = load_arm(), shipped("config/reference_arm.yaml")
#: The flags of each column; DRAWING stands for the arm file.
VARIANTS = {
    "all": ["--arm", "DRAWING"],
    "rod": ["--arm", "DRAWING", "--method", "rod"],
    "no learnt term": ["--arm", "DRAWING", "--no-learning"],
    "no known term": [],
}
MODELS = {"shipped": load_model()}


def fit(episode, flags, drawing=REFERENCE):
    """Return the model, or None if the fit refused, with the seconds and megabytes it took."""
    with tempfile.TemporaryDirectory() as folder:
        data, path = Path(folder, "data.csv"), Path(folder, "model.npz")
        write_csv([episode], data)
        cost = run_softbot(
            "fit", data, "-o", path, *(drawing if f == "DRAWING" else f for f in flags)
        )
        return load_model(path) if path.exists() else None, *cost


def row(name, train, test, variants=tuple(VARIANTS), drawing=REFERENCE):
    results = {variant: fit(train, VARIANTS[variant], drawing) for variant in variants}
    MODELS[name], seconds, megabytes = results[variants[0]]
    errors = {
        v: f"{free_run_error(m, test):.2f}" if m else "refused" for v, (m, *_) in results.items()
    }
    return (
        name,
        *(errors.get(variant, "") for variant in VARIANTS),
        f"{seconds:.0f} s",
        f"{megabytes:.0f} MB",
    )


def table(title, rows):
    show(
        f"{title}: the tip's RMS error in a free run (mm)",
        [("", *VARIANTS, "time", "memory"), *rows],
    )


def read(name):
    return read_recording(DATA / f"{name}.csv")[0]


def first(episode, rows):
    return Episode.from_rows(episode.times[:rows], episode.inputs[:rows], episode.markers[:rows])


def simulated(rod, script, markers=5, noise=0.0, delay=0):
    """Return a run whose tensions reach the arm ``delay`` rows after they are recorded."""
    acting = script.inputs[np.maximum(np.arange(len(script.times)) - delay, 0)]
    points = simulate(rod, script.times, acting, ARM.even_arc_lengths(markers))
    return script.with_markers(points + np.random.default_rng(0).normal(0, noise, points.shape))


def cases():
    """Return each row's training run, test run and drawing."""
    lab, test = read("lab_arm/train"), read("lab_arm/test")
    found = {f"lab_arm, {n / 100:g} s": (first(lab, n), test, REFERENCE) for n in (6000, 1000)}
    for name in ("rubbing_arm", "two_sections", "silicone", "trunk"):
        found[name] = read(f"{name}/train"), read(f"{name}/test"), DATA / name / "arm.yaml"
    train, *others = found["two_sections"]
    return {**found, "two_sections, 10 s": (first(train, 1000), *others)}


def measured():
    rows = [("", "test", "held out", "time", "memory")]
    for name in ("three_sections", "tentacle"):
        test = read(f"{name}/test")
        flags = [*VARIANTS["rod"], "--settled"]
        model, seconds, megabytes = fit(read(f"{name}/train"), flags, DATA / name / "arm.yaml")
        errors = tip_rms(model.predict(test.times, test.inputs, settled=True), test.markers)
        figures = f"{errors:.1f}", f"{1e3 * model.held_out_error:.1f}"
        rows.append((name, *figures, f"{seconds:.0f} s", f"{megabytes:.0f} MB"))
    show("Settled poses of measured robots: the tip's RMS error (mm)", rows)


def hardware():
    """The default fit of each arm with the faults of hardware, from readings and commands."""

    def commanded(run):
        times, commands = run.measurements["commands"]
        return replace(run, times=times, inputs=commands, measurements={})

    def markers_alone(run):
        return replace(run, measurements={"commands": run.measurements["commands"]})

    def tip_pose(run):
        times, bodies = run.measurements["orientations"]
        measured = {"orientations": (times, bodies[:, -4:])}
        return replace(run, markers=run.markers[:, -1:], measurements=measured)

    variants = {
        "readings": markers_alone,
        "commands": commanded,
        "readings, all sensors": lambda run: run,
        "readings, the tip's pose": tip_pose,
    }
    rows = [("", "inputs", "test", "time", "memory")]
    for name in ("hardware_tension", "hardware_motors"):
        for inputs, taken in variants.items():
            train, test = taken(read(f"{name}/train")), taken(read(f"{name}/test"))
            model, seconds, megabytes = fit(train, VARIANTS["all"], DATA / name / "arm.yaml")
            error = f"{free_run_error(model, test):.2f}"
            rows.append((name, inputs, error, f"{seconds:.0f} s", f"{megabytes:.0f} MB"))
    show("Arms with the faults of hardware: the tip's RMS error (mm)", rows)


def targets():
    reference, test = read("reference_arm/run"), read("lab_arm/test")
    print(
        f"The shipped model on reference_arm: {free_run_error(MODELS['shipped'], reference):.2f} mm"
    )
    rows = [
        row(name, *runs, tuple(VARIANTS) if drawing.exists() else ["no known term"], drawing)
        for name, (*runs, drawing) in cases().items()
    ]
    table("Targets", rows)
    pooled = evaluate(MODELS["trunk"], [read("trunk/test")]).summary["short_horizons"]
    show(
        "trunk, corrected, over horizons to 0.1 s",
        [(k, f"{1e3 * v:.2f} mm") for k, v in pooled.items()],
    )
    show(
        "lab_arm with markers at 30 Hz", [coverage(name, test) for name in MODELS if "lab" in name]
    )


def peer():
    """pykoop on the rows of `targets`. Its like there is "no known term", which has no drawing."""
    from peers import pykoop

    results = {}
    for name, (train, test, _) in cases().items():
        results[name] = pykoop.best(train, test)
        print(name, results[name], file=sys.stderr)
    show(
        f"pykoop, the best of {len(pykoop.GRID)} settings: the tip's RMS error in a free run (mm)",
        [(name, f"{error:.1f}", str(setting)) for name, (error, setting) in results.items()],
    )


def coverage(name, test):
    predictor, rng = Predictor(MODELS[name], PredictorSettings()), np.random.default_rng(0)
    seen, errors, deviations = set(np.rint(np.arange(0, len(test.times), 100 / 30))), [], []
    for index, (inputs, markers) in enumerate(zip(test.inputs, test.markers, strict=True)):
        stamp = (index + 1) * 10**7
        if index in seen:
            predictor.observe(stamp, rng.normal(markers, 2e-4).ravel().tolist())
        state = predictor.push(stamp, inputs.tolist())
        errors.append(state.positions[-1] - markers[-1])
        deviations.append(np.sqrt(state.tip_covariance.diagonal()))
    shares = (np.abs(errors) <= 1.96 * np.array(deviations)).mean(axis=0)
    rms = 1e3 * np.sqrt(3 * np.mean(np.square(errors)))
    return (
        name,
        f"{rms:.2f} mm RMS",
        "95 % interval covers " + ", ".join(f"{100 * s:.1f}" for s in shares),
    )


def forces():
    sprung, rows = Rod(ARM, load=spring_at(Rod(ARM), 0.25, np.array([0.0, 6.0, 0.0]), 0.05)), []
    for name, true, physics in (("spring", sprung, {}), ("lag", ARM, {"delay": 3})):
        train = simulated(true, excitation(ARM, 60, seed=1), noise=2e-4, **physics)
        test = simulated(true, excitation(ARM, 20, seed=2), **physics)
        rows.append(row(name, train, test, ["all", "no learnt term", "no known term"]))
    table("Forces that the description lacks", rows)


def scaling():
    true = replace(ARM, youngs_modulus=0.85 * ARM.youngs_modulus, payload=0.002)
    long, rows = simulated(true, excitation(ARM, 600), noise=2e-4), []
    for variant in ("all", "no known term"):
        costs = [fit(first(long, count), VARIANTS[variant])[1:] for count in (6000, 60_000)]
        rows.append(
            (
                variant,
                *(f"{s:.0f} s, {m:.0f} MB" for s, m in costs),
                f"{costs[1][0] / costs[0][0]:.1f} x",
            )
        )
    show("Ten times the data", [("", "60 s", "600 s", "time"), *rows])


def stability():
    """An hour of each model so far: steps and sweeps, half of them at twice its range."""
    rows = [
        (
            "",
            "finite",
            "farthest tip from rest",
            "flagged at twice the range",
            "off rest 60 s later",
        )
    ]
    for name, model in MODELS.items():
        steps, middle = round(3600 / model.time_step), model.input_range.mean(axis=0)
        rough = rough_inputs(model.input_range, steps // 40, 40, np.random.default_rng(1))
        inputs = np.vstack([*rough.swapaxes(0, 1), np.tile(middle, (steps // 60, 1))])
        states, in_range = model.run(model.time_step * np.arange(len(inputs)), inputs)
        away = np.linalg.norm(
            model.readout.tip(states) - model.readout.tip(model.system.rest(middle[None])), axis=1
        )
        beyond = (inputs > model.input_limits()[1]).any(axis=1)
        rows.append(
            (
                name,
                np.isfinite(states).all(),
                f"{away.max():.2f} m",
                f"{100 * (~in_range[beyond]).mean():.0f} %",
                f"{1e3 * away[-1]:.3f} mm",
            )
        )
    show("An hour of rough handling", rows)


PARTS = "measured", "hardware", "targets", "peer", "forces", "scaling", "stability"

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        globals()[part]()
