"""Error against training size for linear, bilinear and physics-informed EDMDc, in three studies.

All three methods share a dictionary and a grid of penalties. For each score, each takes the
setting that is best on a validation run, and is then scored on a test run.
"""

import argparse
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np
from common import show
from study_systems import Heat, SlowManifold, TendonArm

from softbot_models.cli.output import figure, save_figure
from softbot_models.koopman import Monomials, Trajectory, fit_generator, fit_pi_edmdc
from softbot_models.koopman.theta import Theta

GRID = [
    *product((1e-12, 1e-9, 1e-7, 1e-5, 1e-3, 1e-1, 1e1, 1e4), ("identity", "zero")),
    *product((1e-5, 1e-3), ("lasso",)),
]
LINES = ("PI-EDMDc", "linear", "bilinear", "linear, no lift", "hold last", "static")
POINTS = (64, 128, 256, 1024, 4096, 16384)
AT_SAMPLES = 256  # of the curve against collocation points
DIVERGED = 100  # times the greatest value of each state in the true run


def fits(system, method, data, generator):
    """Return an operator for each setting. Any method may leave the input's columns free."""
    dictionary, bilinear = system.dictionary, method == "bilinear"
    if method == "linear, no lift":
        dictionary = Monomials.up_to(dictionary.variables, 1)
    if method != "PI-EDMDc":  # without a known term, the split is plain EDMDc
        size = Theta(dictionary, data.inputs.shape[1], bilinear).size
        generator = np.zeros((size, size))
    settings = GRID + [(*setting, 0.0) for setting in GRID if setting[1] == "identity"]
    return [
        fit_pi_edmdc([data], dictionary, generator, system.time_step, bilinear, *s)
        for s in settings
    ]


def free_runs(operators, run):
    """Return the states after each step for each operator. One that diverges has NaN."""
    first, size = operators[0], run.states.shape[1]
    matrices = np.array([operator.matrix[1 : 1 + size] for operator in operators])
    states = np.tile(run.states[0], (len(run.states), len(operators), 1))
    theta = Theta(first.dictionary, run.inputs.shape[1], first.bilinear)
    for index, held in enumerate(np.repeat(run.inputs[:, None], len(operators), axis=1)):
        states[index + 1] = np.einsum("kif,fk->ki", matrices, theta(states[index], held))
    bounded = np.all(np.abs(states) < DIVERGED * np.abs(run.states).max(axis=0), axis=(0, 2))
    return np.where(bounded[:, None], states[1:], np.nan).swapaxes(0, 1)


def one_steps(operators, run):
    return [operator.step(run.states[:-1], run.inputs) for operator in operators]


def errors(system, guesses, run):
    """Return each output's mean squared error for each guess, on every fifth sample."""
    found = [system.outputs(guess[::5]) for guess in guesses]
    return {
        name: np.nan_to_num(
            [((f[name] - true) ** 2).sum(axis=-1).mean() for f in found], nan=np.inf, posinf=np.inf
        )
        for name, true in system.outputs(run.states[1::5]).items()
    }


def scores(system, operators, validation, test):
    """Yield each score's name and the test error of the setting that validation chooses."""
    kinds = {"free run": free_runs, **({"one step": one_steps} if is_arm(system) else {})}
    for kind, predict in kinds.items():
        chosen = {
            n: e.argmin()
            for n, e in errors(system, predict(operators, validation), validation).items()
        }
        tested = errors(
            system, predict([operators[index] for index in chosen.values()], test), test
        )
        for place, name in enumerate(chosen):
            yield f"{name}, {kind}", tested[name][place]


def is_arm(system):
    return isinstance(system, TendonArm)


def study(system, seeds):
    """Return {(score, axis): {method: {size: [each seed's error]}}}."""
    results = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    methods = ["linear", "bilinear", "PI-EDMDc", *["linear, no lift"] * is_arm(system)]
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        whole = system.run(max(system.sizes), rng)
        validation, test = (system.run(system.run_steps, rng) for _ in range(2))
        jobs = [("samples", n, m, n, system.points) for n in system.sizes for m in methods]
        jobs += [
            ("collocation points", n, "PI-EDMDc", AT_SAMPLES, n) for n in POINTS if is_arm(system)
        ]
        generators = {
            points: fit_generator(system.known, system.dictionary, *system.collocation(points, rng))
            for points in sorted({job[-1] for job in jobs})
        }
        for axis, place, method, size, points in jobs:
            data = Trajectory(whole.states[: size + 1], whole.inputs[:size])
            operators = fits(system, method, data, generators[points])
            for score, error in scores(system, operators, validation, test):
                results[score, axis][method][place].append(error)
        for method, kind, guess in plain_baselines(system, test) if is_arm(system) else ():
            for (name, error), size in product(errors(system, [guess], test).items(), system.sizes):
                results[f"{name}, {kind}", "samples"][method][size].append(error[0])
    return results


def plain_baselines(system, run):
    static = system.at_rest(run.inputs)
    yield "hold last", "one step", run.states[:-1]
    yield "hold last", "free run", 0 * run.states[1:] + run.states[0]
    yield from (("static", kind, static) for kind in ("one step", "free run"))


def summary(errors):
    diverged = int(np.isinf(errors).sum())
    text = f"{np.median(errors):.1e}" if np.isfinite(np.median(errors)) else "-"
    return text + f" ({diverged} diverge)" * bool(diverged)


def report(system, results, panels):
    for ((score, axis), curves), axes in zip(results.items(), panels, strict=False):
        sizes = list(curves["PI-EDMDc"])
        rows = [(size, *(summary(curve[size]) for curve in curves.values())) for size in sizes]
        show(
            f"{system.name}: {score}; mean squared error, median of seeds", [(axis, *curves), *rows]
        )
        for method, curve in curves.items():
            values = np.array([curve[size] for size in sizes])
            color = f"C{LINES.index(method)}"
            axes.loglog(
                sizes,
                np.median(values, axis=1),
                "o-" if np.ptp(values, axis=0).any() else "--",
                color=color,
                label=method,
                markersize=3,
            )
            axes.fill_between(
                sizes, values.min(axis=1), values.max(axis=1), color=color, alpha=0.15
            )
        axes.set(title=score if is_arm(system) else f"{system.name}: {score}", xlabel=axis)
    panels[0].set(ylabel="mean squared error")
    panels[0].legend(fontsize="small")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--arm-step", type=float, default=0.005, help="s (default: 0.005)")
    parser.add_argument("-o", "--output", type=Path, default=Path("docs/images"), help="a folder")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    np.seterr(all="ignore")
    picture = figure(9, 3.5)
    for system, axes in zip((SlowManifold(), Heat()), picture.subplots(1, 2), strict=True):
        report(system, study(system, options.seeds), [axes])
    save_figure(picture, options.output / "studies.png")
    picture, arm = figure(13, 6), TendonArm(options.arm_step)
    report(arm, study(arm, options.seeds), picture.subplots(2, 4).ravel())
    save_figure(picture, options.output / "study_arm.png")
