"""Scripts of inputs, to record an arm for a fit."""

from softbot_models.backbone.identification.excitation.script import (
    PullLevels,
    excitation,
    full_rate,
)

__all__ = ["PullLevels", "excitation", "full_rate"]
