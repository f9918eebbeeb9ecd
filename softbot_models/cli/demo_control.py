"""softbot demo --control"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from softbot_models.backbone import BackboneModel, planning
from softbot_models.cli.demo_picture import draw_control
from softbot_models.pipeline.simulator.demo_scene import demo_path

if TYPE_CHECKING:
    from softbot_models.nodes.control_demo import ControlDemo

NODES = ("arm_simulator", "backbone_predictor", "contact_monitor", "tip_controller")
_PARAMETERS = ("use_markers:=true", "use_sim_time:=true", "merge_window:=0", "watchdog:=60")
ROS_ARGUMENTS = ("-r", "/clock:=clock", *(word for each in _PARAMETERS for word in ("-p", each)))
_PATIENCE = 120.0  # s beyond ten times the path's, which the monitor and a busy machine stretch


def perform(demo: ControlDemo, model: BackboneModel, duration: float, picture: str) -> str:
    """Send the tip along a path of ``duration`` s, and draw it. Return what went wrong."""
    times, positions = demo_path(model, duration)
    print("The controller is enabled, and gets a path through follow_tip_path", flush=True)
    shown = None

    def show(feedback: Any) -> None:
        nonlocal shown
        if feedback.error >= 0 and shown != (key := (int(feedback.path_time), feedback.holding)):
            shown, note = key, f"  {feedback.message}" * feedback.holding
            error = f"{1e3 * feedback.error:5.2f} mm from the reference"
            print(f"{feedback.path_time:5.1f} s  {error}{note}", flush=True)

    result = demo.follow(times, positions, 10 * duration + _PATIENCE, show)
    if result is None:
        last = f": {demo.feedback[-1].message}" if demo.feedback else ""
        return f"the controller did not finish the path{last}"
    if result.rms_error >= 0:
        rms, most = 1e3 * result.rms_error, 1e3 * result.max_error
        print(f"Path error: {rms:.2f} mm RMS, {most:.2f} mm at most")
    print(f"Result: {result.message}")
    if demo.feedback and demo.commands:
        unit = planning.input_unit(model)
        unit = {"m": "pull (m)", "N": "tension (N)"}.get(unit, f"input ({unit})")
        draw_control(demo, positions, unit, picture)
        print(f"Picture: {picture}")
    return "" if result.success else "the tip did not reach the path's end"
