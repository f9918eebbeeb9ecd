"""The parameters of tip_controller."""

from __future__ import annotations

from dataclasses import dataclass, fields

from softbot_models.control import ControlOptions
from softbot_models.pipeline.parameters import settings as declare
from softbot_models.pipeline.parameters.command_settings import CommandSettings
from softbot_models.pipeline.parameters.settings import flag, listed, real


@dataclass(frozen=True)
class ControllerSettings(CommandSettings):
    """Each field of ``ControlOptions``, and what the node adds to them."""

    model: str = declare.model_path()
    reliability: str = declare.reliability()
    enable_at_start: bool = flag(False, "Start as if `~/enable` had been called.", fixed=True)
    min_inputs: tuple[float, ...] = listed("N or m: one, or one each; empty for the model's least.")
    max_inputs: tuple[float, ...] = listed("The same for the greatest inputs.")
    max_input_rate: float = real(0.0, "N/s or m/s of each input; 0 for four times its range.")
    max_following_error: float = real(
        0.0, "N or m from a command to its reading, beyond 8 % of it; 0 for 3 % of its range."
    )
    pretension: float = real(1.0, "N that each tendon keeps.")
    drive_lag: float = real(
        0.0, "Seconds: the drive's first-order time constant; 0 for the model's.", most=1
    )
    drive_delay: float = real(
        0.0, "Seconds of its dead time, beyond one control period; 0 for the model's.", most=1
    )
    max_speed: float = real(0.25, "m/s of the tip, to a target or to a path's start.", above=0)
    hold_direction: bool = flag(False, "Also turn the tip along the target's z axis.")
    tolerance: float = real(0.002, "m within which the tip has reached a target.", above=0)
    horizon: float = real(0.0, "Seconds that it plans ahead; 0 to take them from the model.")
    move_weight: float = real(
        1.0, "Factor on the cost of changing inputs; more is calmer.", above=0
    )
    max_latency: float = real(
        0.02, "Seconds beyond that dead time by which a state may be late for a new command."
    )
    timeout: float = real(
        0.25, "Seconds by which a state or a status may be old or ahead.", above=0, most=3600
    )
    watchdog: float = real(1.0, "Seconds on the wall clock without either.", above=0, most=3600)
    capture_frame: str = declare.text(
        "", "If set, a model from data alone takes transforms only for states in this frame."
    )

    @property
    def options(self) -> ControlOptions:
        """Those that the model-predictive controller takes."""
        return ControlOptions(**{e.name: getattr(self, e.name) for e in fields(ControlOptions)})
