"""The picture that `softbot demo` leaves."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from softbot_models.cli import output
from softbot_models.common import Array
from softbot_models.contact.alarm import Level
from softbot_models.recordings.messages.fields import header_stamp

if TYPE_CHECKING:
    from softbot_models.nodes.control_demo import ControlDemo
    from softbot_models.nodes.demo import Frame, Touch


def draw(frames: Sequence[Frame], touch: Touch, sources: str, sensors: str, path: str) -> None:
    """Draw the shapes, the tip's error and the impact force of the script, and then the push.

    ``sources`` names what the shapes were predicted from, and ``sensors`` what felt the push.
    """
    picture = output.figure(10, 5.6)
    axes = picture.subplot_mosaic([["shape", name] for name in ("error", "force", "touch")])
    for index in np.linspace(0, len(frames) - 1, 12).astype(int):
        frame = frames[index]
        (line,) = axes["shape"].plot(frame.predicted[:, 2], frame.predicted[:, 0], "C0")
        (dots,) = axes["shape"].plot(frame.true[:, 2], frame.true[:, 0], "k.")
    axes["shape"].legend([line, dots], [f"predicted from {sources}", "true, from the simulator"])
    axes["shape"].set(xlabel="z (m)", ylabel="x (m)", aspect="equal")
    times = [(frame.stamp - frames[0].stamp) / 1e9 for frame in frames]
    axes["error"].plot(times, [1e3 * frame.tip_error for frame in frames])
    axes["error"].set(ylabel="tip error (mm)")
    force = axes["force"]
    force.plot(times, [frame.status.bound_force for frame in frames], label="bound")
    force.plot(times, [frame.status.series_force for frame in frames], label="series estimate")
    force.axhline(frames[-1].status.force_limit, color="C3", linestyle="--", label="limit")
    _shade_levels(force, frames, frames[0].stamp)
    force.set(xlabel="time (s)", ylabel="impact force (N)")
    force.legend(loc="upper right", fontsize="small")
    _draw_touch(axes["touch"], touch, sensors)
    output.save_figure(picture, path)


def draw_control(demo: ControlDemo, path: Array, unit: str, file: str) -> None:
    """Draw a path (points, 3) and the true tip, the error, the commands and the impact force."""
    picture, frames = output.figure(10, 5.6), demo.frames
    axes = picture.subplot_mosaic([["path", name] for name in ("error", "inputs", "force")])
    tips, origin = 1e3 * np.array([frame.true[-1] for frame in frames]), frames[0].stamp
    axes["path"].plot(*1e3 * path[:, :2].T, "k--", label="path", zorder=3, linewidth=1)
    axes["path"].plot(*tips[:, :2].T, label="true tip, from the simulator", linewidth=2)
    axes["path"].set(xlabel="x (mm)", ylabel="y (mm)")
    axes["path"].set_aspect("equal", adjustable="datalim")
    axes["path"].legend(loc="upper right", fontsize="small")

    def seconds(messages: Sequence[Any]) -> list[float]:
        return [(header_stamp(message) - origin) / 1e9 for message in messages]

    measured = [each for each in demo.feedback if each.error >= 0]
    axes["error"].plot(seconds(measured), [1e3 * each.error for each in measured])
    axes["error"].set(ylabel="tip error (mm)")
    axes["inputs"].plot(seconds(demo.commands), [each.tensions for each in demo.commands])
    axes["inputs"].set(ylabel=unit)
    statuses, force = [frame.status for frame in frames], axes["force"]
    force.plot(seconds(statuses), [status.bound_force for status in statuses], label="bound")
    force.axhline(statuses[-1].force_limit, color="C3", linestyle="--", label="limit")
    _shade_levels(force, frames, origin)
    force.set(xlabel="time (s)", ylabel="impact force (N)")
    force.legend(loc="upper right", fontsize="small")
    output.save_figure(picture, file)


def _draw_touch(axis: Any, touch: Touch, sensors: str) -> None:
    size, end = math.hypot(*touch.push.force), (touch.end - touch.stamp) / 1e9
    times = [(stamp - touch.stamp) / 1e9 for stamp, _ in touch.loads]
    found = [math.hypot(*load.force) if load.touched else 0.0 for _, load in touch.loads]
    axis.plot([0, 0, end, end], [0, size, size, 0], "k--", label="push")
    axis.plot(times, found, label=f"found from {sensors}")
    _shade_levels(axis, touch.frames, touch.stamp)
    axis.set(xlabel="time from the push (s)", ylabel="outside force (N)")
    axis.legend(loc="upper right", fontsize="small")


def _shade_levels(axis: Any, frames: Sequence[Frame], origin: int) -> None:
    times, band = [(frame.stamp - origin) / 1e9 for frame in frames], axis.get_xaxis_transform()
    for level, color in ((Level.WARN, "C1"), (Level.ERROR, "C3")):
        where = [frame.status.level == level for frame in frames]
        axis.fill_between(times, 0, 1, where=where, color=color, alpha=0.15, transform=band)
