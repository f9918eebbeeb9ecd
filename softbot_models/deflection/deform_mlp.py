"""DeformMLP, a 3-128-128-1 ReLU network from [x / L, load, load type] to w / L, run in numpy."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from softbot_models.common import Array, InputError, require
from softbot_models.deflection.curves import Curves
from softbot_models.deflection.linear import check_stations, load_index
from softbot_models.files import PathLike, as_path, read_text
from softbot_models.values import instance, number, vector

ENVELOPE = (0.01, 0.40)
WIDTHS = (3, 128, 128, 1)
#: The parameters' names in the state dict, layer by layer.
LAYERS = tuple((f"net.{index}.weight", f"net.{index}.bias") for index in (0, 2, 4))
_MAX_BYTES = 10_000_000
_CHUNK = 2048
_NEAR_TIP = (0.95, 0.975, 1.0)  # the last stations of the training data


class DeformMLP:
    """Maps rows of standardised features to the standardised deflection."""

    def __init__(self, weights: Mapping[str, Any]) -> None:
        self._layers = []
        for names, before, after in zip(LAYERS, WIDTHS, WIDTHS[1:], strict=False):
            weight, bias = (np.array(weights[name], dtype=float) for name in names)
            if (weight.shape, bias.shape) != ((after, before), (after,)):
                raise InputError(f"{names[0]} does not fit a 3-128-128-1 network")
            if not np.isfinite(weight.sum() + bias.sum()):
                raise InputError(f"{names[0]} is not finite")
            self._layers.append((weight.T.copy(), bias))

    def __call__(self, features: Array) -> Array:
        parts = []
        for first in range(0, max(len(features), 1), _CHUNK):
            rows = features[first : first + _CHUNK]
            for weight, bias in self._layers[:-1]:
                rows = np.maximum(rows @ weight + bias, 0.0)
            parts.append(rows @ self._layers[-1][0] + self._layers[-1][1])
        return np.concatenate(parts)[:, 0]


def load_model(path: PathLike | None = None) -> tuple[DeformMLP, dict[str, Any]]:
    """Return the network and its standardisation, which is in ``config.json`` beside it.

    ``path`` is a ``pytorch_model.bin``, of which only tensors are read, or a ``weights.npz``,
    which needs no torch. Without a path it is the shipped network.
    """
    path = as_path(path, "resource/deform_mlp/weights.npz")
    if not path.is_file() or path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} does not exist, or is over the limit of {_MAX_BYTES:,} bytes")
    torch = None if path.suffix == ".npz" else require("torch", f"reading {path.name}")
    try:
        if torch is None:
            with np.load(path, allow_pickle=False) as stored:
                model = DeformMLP(stored)
        else:
            tensors = torch.load(path, map_location="cpu", weights_only=True)
            model = DeformMLP({name: tensor.numpy() for name, tensor in tensors.items()})
    except Exception as error:  # damaged archives and refused pickles raise many kinds
        cause = error if isinstance(error, InputError) else type(error).__name__
        raise InputError(f"{path} does not hold plain DeformMLP weights ({cause})") from None
    return model, _read_stats(path.with_name("config.json"))


def predict_deflection(
    model: DeformMLP,
    xi: Array,
    load_param: float,
    load_type: str | int = "tip",
    stats: Mapping[str, Any] | None = None,
) -> Array:
    """Return the network's w / L at x / L = ``xi``, with the ``stats`` of ``load_model``."""
    if stats is None:
        raise InputError("stats is needed: it is the second value that load_model returns")
    model, stats = instance("model", model, DeformMLP), _checked_stats(stats)
    places = check_stations(xi)
    loads = np.array([number("load_param", load_param)])
    return _network(model, stats, places.ravel(), loads, load_index(load_type)).reshape(
        places.shape
    )


def curves(tip: Array, uniform: Array, stations: Array) -> Curves:
    """Return the shipped network's curves.

    The network knows one positive load at a time. Its theory is linear, so a sign is carried over
    and two loads are added. Angle and compliance are differences of its outputs.
    """
    model, stats = _shipped()
    places = np.concatenate([stations, _NEAR_TIP])
    total = np.zeros((len(tip), len(places)))
    for kind, loads in enumerate((tip, uniform)):
        loaded = np.flatnonzero(loads)
        answer = _network(model, stats, places, np.abs(loads[loaded]), kind)
        total[loaded] += np.sign(loads[loaded, None]) * answer
    angle = total[:, -3:] @ np.array([1, -4, 3]) / (2 * (_NEAR_TIP[2] - _NEAR_TIP[1]))
    around = np.maximum(np.abs(tip), 0.03)[:, None] + (-0.02, 0.02)
    low, high = _network(model, stats, np.ones(1), around.ravel(), 0).reshape(-1, 2).T
    return Curves(np.tile(stations, (len(tip), 1)), total[:, :-3], angle, (high - low) / 0.04)


def in_envelope(tip: Array, uniform: Array) -> Array:
    """Return whether each load that is present, and their sum, lie in the training range."""
    sizes = np.abs([tip, uniform])
    least, most = ENVELOPE[0] * (1 - 1e-12), ENVELOPE[1] * (1 + 1e-12)
    total = sizes.sum(axis=0)
    return np.all((sizes == 0) | (sizes >= least), axis=0) & (total >= least) & (total <= most)


@cache
def _shipped() -> tuple[DeformMLP, dict[str, Any]]:
    return load_model()


def _network(
    model: DeformMLP, stats: Mapping[str, Any], xi: Array, loads: Array, kind: int
) -> Array:
    features = np.empty((len(loads), len(xi), 3))
    features[..., 0], features[..., 1], features[..., 2] = xi, loads[:, None], kind
    scaled = model(((features - stats["x_mean"]) / stats["x_std"]).reshape(-1, 3))
    return (scaled * stats["y_std"] + stats["y_mean"]).reshape(len(loads), len(xi))


def _checked_stats(stats: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(stats, Mapping):
        raise InputError("stats must be the second value that load_model returns")
    x_std = vector("x_std", stats.get("x_std"), 3)
    return {
        "x_mean": vector("x_mean", stats.get("x_mean"), 3),
        "x_std": tuple(number("x_std", value, above=0) for value in x_std),
        "y_mean": number("y_mean", stats.get("y_mean")),
        "y_std": number("y_std", stats.get("y_std"), above=0),
    }


def _read_stats(path: Path) -> dict[str, Any]:
    text = read_text(path, _MAX_BYTES)
    try:
        return _checked_stats(json.loads(text)["stats"])
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path} does not hold DeformMLP's statistics ({error})") from None
