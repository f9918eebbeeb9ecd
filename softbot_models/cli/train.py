"""softbot train"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from itertools import count
from pathlib import Path

import numpy as np

from softbot_models.backbone import save_model
from softbot_models.backbone.identification.excitation import excitation
from softbot_models.backbone.identification.fitting import fit_model
from softbot_models.cli import output
from softbot_models.common import require
from softbot_models.deflection import deform_mlp_training as mlp
from softbot_models.deflection.surrogate import fit_table
from softbot_models.files import atomic_write
from softbot_models.rod import load_arm, simulate
from softbot_models.values import integer

_MARKERS = 10


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", choices=list(_BUILDERS))
    parser.add_argument("-o", "--output", required=True, type=Path, dest="folder")
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    parser.add_argument("--epochs", type=int, default=mlp.EPOCHS, metavar="N", help="of deform-mlp")


def run(options: Namespace) -> None:
    integer("--seed", options.seed, most=2**32)
    integer("--epochs", options.epochs, least=1)
    options.folder.mkdir(parents=True, exist_ok=True)
    _BUILDERS[options.model](options)
    print(f"wrote {options.model} to {options.folder}")


def _reference_arm(options: Namespace) -> None:
    """Fit a simulated minute over the whole range of tensions, as a lab fits its own arm."""
    arm, seed = load_arm(), options.seed
    script = excitation(arm, 60.0, 0.0, float(arm.max_tensions.min()), seed=seed)
    with output.ProgressBar() as progress:
        progress("simulating", 0.0)
        markers = simulate(arm, script.times, script.inputs, arm.even_arc_lengths(_MARKERS))
        model = fit_model([script.with_markers(markers)], arm, seed=seed, progress=progress)
    save_model(model, options.folder / "reference_arm.npz")
    print(f"held-out tip error: {1e3 * model.held_out_error:.2f} mm RMS")


def _elastica(options: Namespace) -> None:
    shapes, patches = fit_table()
    with atomic_write(options.folder / "elastica.npz") as scratch:
        np.savez_compressed(scratch, shapes=shapes, patches=patches)


def _deform_mlp(options: Namespace) -> None:
    require("matplotlib", "drawing the figures")
    splits, done = mlp.make_splits(options.seed), count(1)
    with output.ProgressBar() as progress:
        trained = mlp.train(
            splits["train"],
            options.seed,
            options.epochs,
            lambda: progress("training", next(done) / options.epochs),
        )
    mlp.export(trained, options.folder, options.seed)
    rows = [
        ["split", "model", "R^2", "published", "curve error", "published", "tip error", "published"]
    ]
    for key, ours in mlp.scores(trained, splits).items():
        pairs = zip(
            ours, mlp.PUBLISHED[key], (".7f", ".2e", ".2e"), (".5f", ".2e", ".2e"), strict=True
        )
        rows.append([*key, *(text for a, b, f, g in pairs for text in (f"{a:{f}}", f"{b:{g}}"))])
    print(
        ", ".join(f"{len(beams.loads)} configurations for {name}" for name, beams in splits.items())
    )
    print(output.table(rows))
    _draw(trained, splits, options.folder / "deform_mlp.png")


def _draw(trained: mlp.Trained, splits: dict[str, mlp.Beams], path: Path) -> None:
    picture = output.figure(12, 3.6)
    loss, curves, errors = picture.subplots(1, 3)
    loss.semilogy(trained.losses)
    loss.set(xlabel="epoch", ylabel="mean squared error, standardised")
    shown = mlp.Beams(np.array([0.1, 0.4, 0.6]), np.zeros(3, dtype=int))
    curves.plot(mlp.STATIONS, shown.targets().T, "k-", linewidth=1)
    lines = curves.plot(mlp.STATIONS, trained.predict(shown).T, ".")
    curves.legend(lines, [f"DeformMLP, tip load {load}" for load in shown.loads])
    curves.set(xlabel="x / L", ylabel="w / L (lines: Euler-Bernoulli)")
    for name in ("interpolation", "extrapolation"):
        ratio = trained.predict(splits[name])[:, -1] / splits[name].targets()[:, -1]
        errors.semilogy(splits[name].loads, np.abs(ratio - 1), ".", label=name)
    errors.set(xlabel="load parameter", ylabel="relative tip error")
    errors.legend()
    output.save_figure(picture, path)


_BUILDERS = {"reference-arm": _reference_arm, "deform-mlp": _deform_mlp, "elastica": _elastica}
