"""softbot demo"""

from __future__ import annotations

import json
import math
import os
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from softbot_models.backbone import load_model
from softbot_models.cli import demo_control
from softbot_models.cli.demo_picture import draw
from softbot_models.common import require_numba
from softbot_models.contact.alarm import Level
from softbot_models.control.controller import shortest_period
from softbot_models.files import shipped
from softbot_models.nodes.runner import Stop, ros
from softbot_models.nodes.support.processes import keep_traffic_local, running
from softbot_models.pipeline.simulator.demo_scene import EXAMPLE, DemoScene, demo_push, demo_scene
from softbot_models.pipeline.simulator.simulated_sensors import IMUS
from softbot_models.recordings import read_recording
from softbot_models.recordings.samples import MARKERS
from softbot_models.recordings.streams import LOAD_CELLS
from softbot_models.rod import load_arm
from softbot_models.values import number

if TYPE_CHECKING:
    from softbot_models.nodes.demo import Demo, Frame, Touch

_NODES = ("arm_simulator", "backbone_predictor", "contact_monitor", "deflection_server")
_START_TIME = 180.0  # s that the nodes get to come up; on a first run they compile
_NOT_STARTED = f"the nodes did not find each other within {_START_TIME:g} s"
_SENSED_RATE = 50.0  # Hz of states with further sensors, so that two cores keep up
_ALARM_TIME = 5.0  # s of the script by which its alarm has come and gone
_SENSORS = {MARKERS: "markers", LOAD_CELLS: "load cells", IMUS: "IMUs"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--arm",
        default="",
        metavar="ARM.yaml",
        help=f"an arm file, or {EXAMPLE} (default: the reference arm; with other sensors than"
        f" markers, {EXAMPLE})",
    )
    parser.add_argument(
        "--sensors",
        nargs="+",
        default=[MARKERS],
        choices=list(_SENSORS),
        metavar="KIND",
        help=f"what the predictor gets, of {', '.join(_SENSORS)} (default: markers)",
    )
    parser.add_argument(
        "--control",
        action="store_true",
        help="let tip_controller steer the tip along a path, instead of the script and the push",
    )
    parser.add_argument(
        "--duration",
        type=float,
        default=12.0,
        metavar="S",
        help="of the script, which a push follows, or of the path (default: 12)",
    )
    parser.add_argument(
        "-o", "--output", default="softbot_demo.png", metavar="FILE.png", help="the picture"
    )


def run(options: Namespace) -> int:
    stop = Stop()
    duration = number("--duration", options.duration, least=0.5, most=600)
    require_numba()
    with tempfile.TemporaryDirectory(prefix="softbot_demo_") as folder:
        show = _run_controller if options.control else _run
        scene = demo_scene(options.arm, Path(folder), sensors=options.sensors)
        return show(scene, duration, options.output, stop)


def _truth(scene: DemoScene) -> str:
    """Return the topic of the simulator's markers; without cameras, one that only we follow."""
    return MARKERS if MARKERS in scene.sensors else "true_shape"


@contextmanager
def _started(
    scene: DemoScene, names: Sequence[str], *more: str
) -> Iterator[tuple[str, Callable[[], list[str]]]]:
    """Run nodes with further ROS arguments. Yield their namespace, and what lists the ended."""
    keep_traffic_local()
    namespace = f"/softbot_demo_{os.getpid()}"  # so that no real arm hears its commands
    ros_arguments = ["-r", f"__ns:={namespace}", "--params-file", str(shipped("config/demo.yaml"))]
    if scene.arm:
        for name, path in (("arm", scene.arm), ("model", scene.model)):
            ros_arguments += ["-p", f"{name}:={json.dumps(path, ensure_ascii=False)}"]
    ros_arguments += ["-p", f"sensors:={json.dumps([MARKERS, *scene.sensors])}"]
    ros_arguments += ["-r", f"arm_simulator:{MARKERS}:={_truth(scene)}"]
    print(f"Starting {', '.join(names)} in {namespace}", flush=True)
    with ros([]), running(names, [*ros_arguments, *more]) as processes:
        yield namespace, lambda: [name for name in names if processes[name].poll() is not None]


def _run_controller(scene: DemoScene, duration: float, picture: str, stop: Stop) -> int:
    with _started(scene, demo_control.NODES, *demo_control.ROS_ARGUMENTS) as (namespace, ended):
        from softbot_models.nodes.control_demo import ControlDemo
        from softbot_models.nodes.player import DISCOVERY
        from softbot_models.nodes.support.leaving import leave

        model, problem = load_model(scene.model), _NOT_STARTED
        demo = ControlDemo(
            namespace, lambda: bool(stop or ended()), shortest_period(model), _truth(scene)
        )
        if demo.wait(_START_TIME, demo.ready):
            demo.wait(DISCOVERY)  # for the controller to find the arm, which nothing else shows
            problem = demo.enable(_START_TIME)
            problem = problem or demo_control.perform(demo, model, duration, picture)
        if ended():
            problem = f"{ended()[0]} ended early"
        leave(demo)
    if stop or not problem:
        return 0
    print(f"softbot demo: {problem}", file=sys.stderr)
    return 1


def _run(scene: DemoScene, duration: float, picture: str, stop: Stop) -> int:
    slower = () if scene.sensors == (MARKERS,) else ("-p", f"rate:={_SENSED_RATE}")
    with _started(scene, _NODES, *slower) as (namespace, ended):
        from softbot_models.nodes.demo import Demo
        from softbot_models.nodes.support.leaving import leave

        demo = Demo(namespace, lambda: bool(stop or ended()), _truth(scene))
        problem = _perform(demo, scene, duration)
        frames, touch = list(demo.frames), None
        if not problem:
            print(
                f"The arm is pushed, while the predictor uses the {_named(scene.sensors)}",
                flush=True,
            )
            touch = demo.touch(demo_push(load_arm(scene.arm) if scene.arm else load_arm()))
        if ended():
            problem = f"{ended()[0]} ended early"
        leave(demo)
    if stop:
        return 0
    if problem or touch is None:
        print(f"softbot demo: {problem or 'the predictor does not answer'}", file=sys.stderr)
        return 1
    errors = np.array([frame.tip_error for frame in frames])
    levels = [Level(level).name for level, _ in groupby(frame.status.level for frame in frames)]
    print(f"Tip error: {1e3 * np.sqrt(np.mean(errors**2)):.2f} mm RMS over {len(errors)} states")
    print(f"Contact levels: {' > '.join(levels)}")
    found = _report(touch)
    further = [kind for kind in scene.sensors if kind != MARKERS]  # which the script has too
    draw(frames, touch, _named(["inputs", *further]), _named(scene.sensors), picture)
    print(f"Picture: {picture}")
    cleared = "ERROR" in levels and "OK" in levels[levels.index("ERROR") :]
    if scene.raises_alarm and not cleared and duration >= _ALARM_TIME:
        print("softbot demo: the alarm was not raised and cleared", file=sys.stderr)
        return 1
    if (scene.raises_alarm or MARKERS not in scene.sensors) and not found:
        print("softbot demo: the push was not found", file=sys.stderr)
        return 1
    return 0


def _named(kinds: Sequence[str]) -> str:
    *others, last = (_SENSORS.get(kind, kind) for kind in kinds)
    return f"{', '.join(others)} and {last}" if others else last


def _report(touch: Touch) -> bool:
    """Print the push beside what was found of it, and return whether it was."""
    push = touch.push
    print(f"Push: {math.hypot(*push.force):g} N at {push.arc_length:.3f} m")
    found = [(stamp, load) for stamp, load in touch.loads if load.touched and stamp > touch.stamp]
    if not found:
        print("Touch: none was found")
        return False
    if any(load.touched for stamp, load in touch.loads if stamp <= touch.stamp):
        print("Touch: a false one was reported before the push")
        return False
    during = [load for stamp, load in found if stamp <= touch.end] or [found[0][1]]
    typical = during[len(during) // 2]
    level = max({frame.status.level for frame in touch.frames} - {Level.STALE}, default=Level.STALE)
    print(
        f"Touch: found after {(found[0][0] - touch.stamp) / 1e6:.0f} ms; halfway through,"
        f" {math.hypot(*typical.force):.3f} N at {typical.arc_length:.3f} m;"
        f" the contact level reached {Level(level).name}"
    )
    return True


def _perform(demo: Demo, scene: DemoScene, duration: float) -> str:
    """Return what went wrong, if anything did."""
    if not demo.wait(_START_TIME, demo.ready):
        return _NOT_STARTED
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
