"""The thresholds of a touch for each set of sensors, and the set's name in a message."""

from __future__ import annotations

from collections.abc import Collection

from softbot_models.backbone.error_model import Thresholds
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sensors import Markers
from softbot_models.recordings.streams import imu_number


def set_name(names: Collection[str]) -> str:
    """Return the key of these sensors in ``Thresholds.others``."""
    return "+".join(sorted(names))


def in_words(names: Collection[str]) -> str:
    """Return a plural such as "the markers and IMUs"."""
    kinds = ("IMUs" if imu_number(name) else name.replace("_", " ") for name in names)
    *first, last = sorted(set(kinds), key=lambda kind: (kind != Markers.name, kind))
    return f"the {', '.join(first)} and {last}" if first else f"the {last}"


def cautious(model: BackboneModel) -> Thresholds:
    """Return thresholds from the model's held-out error alone."""
    lasting = 4 * model.held_out_error + 0.01 * (model.readout.length or 0.0) + 1e-4
    return Thresholds(2 * lasting if model.readout.length else lasting, lasting)


def thresholds_for(model: BackboneModel, names: Collection[str]) -> Thresholds:
    """Return the thresholds that hold while these sensors correct the model.

    A set that the fit did not run takes the highest of those that it did run and that hold it, or
    are held by it. Markers show far more than the others, so both sets must have them, or neither.
    """
    if model.thresholds is None:
        return cautious(model)
    learnt, asked = {Markers.name: model.thresholds, **model.thresholds.others}, set(names)
    if set_name(names) in learnt:
        return learnt[set_name(names)]
    near = [
        each.limits
        for key, each in learnt.items()
        if ((own := set(key.split("+"))) <= asked or own >= asked)
        and (Markers.name in own) == (Markers.name in asked)
    ]
    if not near:
        return model.thresholds
    sudden, lasting, *rest = (max(each or 0.0 for each in kind) for kind in zip(*near, strict=True))
    onset, weight, pace, tension = (each or None for each in rest)
    return Thresholds(sudden, lasting, onset, weight, pace, tension)
