"""Making DeformMLP: its data, its training with torch, its linear baseline and their scores."""

from __future__ import annotations

import json
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from softbot_models.common import Array, require
from softbot_models.deflection.deform_mlp import ENVELOPE, WIDTHS, DeformMLP
from softbot_models.deflection.linear import unit_shapes
from softbot_models.files import atomic_write

CONFIGURATIONS = 1800
STATIONS = np.linspace(0.0, 1.0, 41)
EPOCHS = 250
GREATEST_LOAD = 0.60
_BATCH = 256

#: R^2, mean relative L2 error of a curve, and mean relative error of the tip.
Score = tuple[float, float, float]

#: The figures on DeformMLP's model card.
PUBLISHED: dict[tuple[str, str], Score] = {
    ("interpolation", "DeformMLP"): (0.99999, 6.56e-3, 3.36e-3),
    ("interpolation", "linear regression"): (0.68371, 1.45, 9.72e-1),
    ("extrapolation", "DeformMLP"): (0.97085, 6.07e-2, 7.65e-2),
    ("extrapolation", "linear regression"): (0.48352, 4.80e-1, 3.28e-1),
}


class Beams(NamedTuple):
    """Configurations, each a load parameter and a load type (0 tip, 1 uniform)."""

    loads: Array
    kinds: Array

    def features(self) -> Array:
        """Return (configurations x stations, 3)."""
        columns = np.broadcast_arrays(STATIONS, self.loads[:, None], self.kinds[:, None])
        return np.stack(columns, axis=-1).reshape(-1, 3)

    def targets(self) -> Array:
        """Return w / L, (configurations, stations)."""
        return self.loads[:, None] * unit_shapes(STATIONS)[self.kinds]


class Trained(NamedTuple):
    """A network's state dict, its standardisation, and the loss after each epoch."""

    weights: dict[str, Array]
    stats: dict[str, Any]
    losses: list[float]

    def predict(self, beams: Beams) -> Array:
        """Return w / L from the exported weights, as the server computes it."""
        stats = self.stats
        scaled = DeformMLP(self.weights)((beams.features() - stats["x_mean"]) / stats["x_std"])
        return (scaled * stats["y_std"] + stats["y_mean"]).reshape(-1, len(STATIONS))


def make_splits(seed: int) -> dict[str, Beams]:
    """Draw the beams, and split them whole: a fifth of those in the envelope is for testing."""
    rng = np.random.default_rng(seed)
    loads: list[float] = []
    while len(loads) < CONFIGURATIONS:
        length, rigidity, force = rng.uniform((0.5, 20.0, 5.0), (2.0, 2000.0, 800.0))
        load = force * length ** (2 + len(loads) % 2) / rigidity
        if ENVELOPE[0] <= load <= GREATEST_LOAD:
            loads.append(load)
    every = Beams(np.array(loads), np.arange(CONFIGURATIONS) % 2)
    inside = rng.permutation(np.flatnonzero(every.loads <= ENVELOPE[1]))
    rows = {
        "train": inside[len(inside) // 5 :],
        "interpolation": inside[: len(inside) // 5],
        "extrapolation": np.flatnonzero(every.loads > ENVELOPE[1]),
    }
    return {name: Beams(every.loads[kept], every.kinds[kept]) for name, kept in rows.items()}


def train(beams: Beams, seed: int, epochs: int, progress: Callable[[], object]) -> Trained:
    """Train with Adam on the mean squared error, with a step size that decays to zero."""
    torch = require("torch", "training DeformMLP")
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    x, y = beams.features(), beams.targets().reshape(-1, 1)
    stats = {"x_mean": x.mean(axis=0).tolist(), "x_std": x.std(axis=0).tolist()}
    stats.update(y_mean=float(y.mean()), y_std=float(y.std()))
    features = torch.tensor((x - x.mean(axis=0)) / x.std(axis=0), dtype=torch.float32)
    targets = torch.tensor((y - y.mean()) / y.std(), dtype=torch.float32)
    first, second, last = (torch.nn.Linear(*pair) for pair in pairwise(WIDTHS))
    net = torch.nn.Sequential(first, torch.nn.ReLU(), second, torch.nn.ReLU(), last)
    optimiser = torch.optim.Adam(net.parameters(), lr=2e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs)
    losses = []
    for _ in range(epochs):
        total = 0.0
        for rows in torch.randperm(len(features)).split(_BATCH):
            optimiser.zero_grad()
            loss = torch.nn.functional.mse_loss(net(features[rows]), targets[rows])
            loss.backward()
            optimiser.step()
            total += loss.item() * len(rows)
        schedule.step()
        losses.append(total / len(features))
        progress()
    weights = {f"net.{name}": tensor.numpy() for name, tensor in net.state_dict().items()}
    return Trained(weights, stats, losses)


def scores(trained: Trained, splits: dict[str, Beams]) -> dict[tuple[str, str], Score]:
    """Score the network, and a linear regression on the same three features."""

    def rows(beams: Beams) -> Array:
        return np.pad(beams.features(), ((0, 0), (0, 1)), constant_values=1.0)

    line = np.linalg.lstsq(rows(splits["train"]), splits["train"].targets().ravel(), rcond=None)[0]
    result = {}
    for split, model in PUBLISHED:
        beams = splits[split]
        true = beams.targets()
        predicted = trained.predict(beams) if model == "DeformMLP" else rows(beams) @ line
        error = predicted.reshape(true.shape) - true
        result[split, model] = (
            float(1 - (error**2).mean() / true.var()),
            float((np.linalg.norm(error, axis=1) / np.linalg.norm(true, axis=1)).mean()),
            float(np.abs(error[:, -1] / true[:, -1]).mean()),
        )
    return result


def export(trained: Trained, folder: Path, seed: int) -> None:
    """Write ``pytorch_model.bin``, the same weights as ``weights.npz``, and ``config.json``."""
    torch = require("torch", "writing pytorch_model.bin")
    config = {
        "architecture": "DeformMLP",
        "widths": WIDTHS,
        "parameters": sum(array.size for array in trained.weights.values()),
        "features": ["x/L", "load parameter", "load type (0 tip, 1 uniform)"],
        "envelope": ENVELOPE,
        "epochs": len(trained.losses),
        "seed": seed,
        "stats": trained.stats,
    }
    with (
        atomic_write(folder / "pytorch_model.bin") as tensors,
        atomic_write(folder / "weights.npz") as arrays,
        atomic_write(folder / "config.json") as text,
    ):
        torch.save({name: torch.tensor(a) for name, a in trained.weights.items()}, tensors)
        np.savez(arrays, **trained.weights)  # type: ignore[arg-type]
        text.write_text(json.dumps(config, indent=2) + "\n")
