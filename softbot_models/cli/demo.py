"""softbot demo"""

from __future__ import annotations

import json
import math
import os
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from softbot_models.cli import arguments, output
from softbot_models.contact.alarm import Level
from softbot_models.files import shipped
from softbot_models.nodes.processes import keep_traffic_local, running
from softbot_models.nodes.runner import Stop, ros
from softbot_models.pipeline.demo_scene import EXAMPLE, DemoScene, demo_scene
from softbot_models.recordings import read_recording
from softbot_models.rod import load_arm
from softbot_models.values import number

if TYPE_CHECKING:
    from softbot_models.nodes.demo import Demo, Frame

_NODES = ("arm_simulator", "backbone_predictor", "contact_monitor", "deflection_server")
_START_TIME = 180.0  # s that the nodes get to come up; on a first run they compile
_ALARM_TIME = 5.0  # s of the script by which its alarm has come and gone


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--arm",
        default="",
        metavar="ARM.yaml",
        help=f"an arm file, or {EXAMPLE} (default: the reference arm)",
    )
    parser.add_argument("--duration", type=float, default=12.0, metavar="S", help="(default: 12)")
    parser.add_argument(
        "-o", "--output", default="softbot_demo.png", metavar="FILE.png", help="the picture"
    )


def run(options: Namespace) -> int:
    stop = Stop()
    duration = number("--duration", options.duration, least=0.5, most=600)
    arguments.check_output(options.output, [options.arm])
    with tempfile.TemporaryDirectory(prefix="softbot_demo_") as folder:
        return _run(demo_scene(options.arm, Path(folder)), duration, options.output, stop)


def _run(scene: DemoScene, duration: float, picture: str, stop: Stop) -> int:
    keep_traffic_local()
    namespace = f"/softbot_demo_{os.getpid()}"  # so that no real arm hears its commands
    ros_arguments = ["-r", f"__ns:={namespace}", "--params-file", str(shipped("config/demo.yaml"))]
    if scene.arm:
        for name, path in (("arm", scene.arm), ("model", scene.model)):
            ros_arguments += ["-p", f"{name}:={json.dumps(path, ensure_ascii=False)}"]
    print(f"Starting {', '.join(_NODES)} in {namespace}", flush=True)
    with ros([]), running(_NODES, ros_arguments) as processes:
        from softbot_models.nodes.demo import Demo

        def ended() -> list[str]:
            return [name for name, process in processes.items() if process.poll() is not None]

        demo = Demo(namespace, lambda: bool(stop or ended()))
        problem = _perform(demo, scene, duration)
        if ended():
            problem = f"{ended()[0]} ended early"
        demo.destroy_node()
    if stop:
        return 0
    if problem:
        print(f"softbot demo: {problem}", file=sys.stderr)
        return 1
    errors = np.array([frame.tip_error for frame in demo.frames])
    levels = [
        Level(level).name for level, _ in groupby(frame.status.level for frame in demo.frames)
    ]
    print(f"Tip error: {1e3 * np.sqrt(np.mean(errors**2)):.2f} mm RMS over {len(errors)} states")
    print(f"Contact levels: {' > '.join(levels)}")
    _draw(demo.frames, picture)
    print(f"Picture: {picture}")
    cleared = "ERROR" in levels and "OK" in levels[levels.index("ERROR") :]
    if scene.raises_alarm and not cleared and duration >= _ALARM_TIME:
        print("softbot demo: the alarm was not raised and cleared", file=sys.stderr)
        return 1
    return 0


def _perform(demo: Demo, scene: DemoScene, duration: float) -> str:
    """Return what went wrong, if anything did."""
    if not demo.wait(_START_TIME, demo.ready):
        return f"the nodes did not find each other within {_START_TIME:g} s"
    if not scene.arm and (problem := _compare_deflection(demo)):
        return problem
    shown = None

    def show(elapsed: float, frame: Frame) -> None:
        nonlocal shown
        status = frame.status
        if shown != (int(elapsed), status.level):
            shown = int(elapsed), status.level
            print(
                f"{elapsed:5.1f} s  tip error {1e3 * frame.tip_error:5.2f} mm  contact"
                f" {Level(status.level).name:5}  {status.bound_force:5.1f} of"
                f" {status.force_limit:g} N",
                flush=True,
            )

    demo.perform(read_recording(scene.script)[0], duration, show)
    return ""


def _compare_deflection(demo: Demo) -> str:
    """Ask how far the reference arm, a level cantilever, sags. Return what went wrong."""
    arm = load_arm()
    weight = arm.mass / arm.length * math.hypot(*arm.gravity)
    answer = demo.deflect(arm.length, arm.bending_stiffness, weight)
    if answer is None or not answer.success:
        return f"predict_deflection failed: {answer.message if answer else 'no answer'}"
    print(
        "predict_deflection: the arm's own weight lowers its tip by"
        f" {1e3 * answer.deflection[-1]:.2f} mm; the simulated arm's is at"
        f" {-1e3 * demo.frames[-1].true[-1, 0]:.2f} mm"
    )
    return ""


def _draw(frames: Sequence[Frame], path: str) -> None:
    picture = output.figure(10, 4.2)
    axes = picture.subplot_mosaic([["shape", "error"], ["shape", "force"]])
    for index in np.linspace(0, len(frames) - 1, 12).astype(int):
        frame = frames[index]
        (line,) = axes["shape"].plot(frame.predicted[:, 2], frame.predicted[:, 0], "C0")
        (dots,) = axes["shape"].plot(frame.true[:, 2], frame.true[:, 0], "k.")
    axes["shape"].legend([line, dots], ["predicted from inputs", "true, from the simulator"])
    axes["shape"].set(xlabel="z (m)", ylabel="x (m)", aspect="equal")
    times = [(frame.stamp - frames[0].stamp) / 1e9 for frame in frames]
    axes["error"].plot(times, [1e3 * frame.tip_error for frame in frames])
    axes["error"].set(ylabel="tip error (mm)")
    force = axes["force"]
    force.plot(times, [frame.status.bound_force for frame in frames], label="bound")
    force.plot(times, [frame.status.series_force for frame in frames], label="series estimate")
    force.axhline(frames[-1].status.force_limit, color="C3", linestyle="--", label="limit")
    for level, color in ((Level.WARN, "C1"), (Level.ERROR, "C3")):
        where = [frame.status.level == level for frame in frames]
        band = force.get_xaxis_transform()
        force.fill_between(times, 0, 1, where=where, color=color, alpha=0.15, transform=band)
    force.set(xlabel="time (s)", ylabel="impact force (N)")
    force.legend(loc="upper right", fontsize="small")
    output.save_figure(picture, path)
