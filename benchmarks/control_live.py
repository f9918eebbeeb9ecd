"""tip_controller over DDS, in real time: the reference arm on a circle of 80 mm radius."""

import tempfile
import time
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import rclpy
from common import show
from ros_support import Graph, PathClient, start_the_controller

from softbot_models.action import FollowTipPath
from softbot_models.msg import TendonTensions
from softbot_models.recordings.messages.fields import header_stamp
from softbot_models.rod import load_arm, simulate

# The reference arm's tip can reach this circle: its centre sags by 32 mm, so the circle is tilted.
CENTRE, RADIUS, TILT = np.array([-0.0310, 0.0, 0.4902]), 0.08, 0.0775
RAMP = 2.0  # s in which the tip speeds up, and in which it slows down
NOISE = 2e-4  # m
FEEDBACK = "follow_tip_path/_action/feedback"  # a client would drop what waits at the result


def circle(speed, seconds):
    """Return times and positions, with ``seconds`` at the full speed between the two ramps."""
    times = np.arange(round(100 * (seconds + 2 * RAMP)) + 1) / 100
    pace = np.sin(np.pi / 2 * np.minimum(np.minimum(times, times[-1] - times) / RAMP, 1)) ** 2
    angle = speed * np.cumsum(pace) / 100 / RADIUS
    around = np.column_stack([np.cos(angle), np.sin(angle), TILT * np.cos(angle)])
    return times, CENTRE + RADIUS * around


def measure(folder, speed, seconds, lag):
    """Return the table's rows for one run."""
    times, path = circle(speed, seconds)
    with Graph(folder) as graph:
        start_the_controller(graph, marker_noise=NOISE, drive_lag=lag)
        client = PathClient(graph)
        inputs = graph.listen(TendonTensions, "tendon_tensions", 5000)
        commands = graph.listen(TendonTensions, "tension_commands", 5000)
        feedback = graph.listen(FollowTipPath.Impl.FeedbackMessage, FEEDBACK, 5000)
        graph.meet()
        graph.spin(1.0)  # at rest, which is where the simulation below starts
        client.enable()
        ended = client.send(path, times)
        time.sleep(times[-1] + 1)  # the messages wait, so that reading them takes no core
        graph.until(ended.done, timeout=3 * times[-1] + 60)
        end = graph.now()
        graph.until(lambda: min(header_stamp(each[-1]) for each in (inputs, commands)) > end)
        graph.spin(2.0)  # short spins serve the older subscriptions first, and leave the feedback
    result, stamps = ended.result().result, np.array([header_stamp(each) for each in inputs])
    rows = [("Result", result.message)]
    full = [each.feedback for each in feedback if 0 <= each.feedback.path_time - RAMP <= seconds]
    if len(full) < 2:
        return rows
    # The markers are noisy, so the true tip comes from the same rod under the inputs that acted.
    arm, clock = load_arm(), (stamps - stamps[0]) / 1e9
    tips = simulate(arm, clock, np.array([each.tensions for each in inputs]), [arm.length])[:, 0]
    at = np.array([header_stamp(each) - stamps[0] for each in full]) / 1e9
    true = np.column_stack([np.interp(at, clock, axis) for axis in tips.T])
    wanted = [[np.interp(each.path_time, times, axis) for axis in path.T] for each in full]
    errors = 1e3 * np.linalg.norm(true - wanted, axis=1)
    sent = np.array([header_stamp(each) for each in commands])
    sent = sent[sent <= stamps[-1]]
    latency = (sent - stamps[np.searchsorted(stamps, sent, "right") - 1]) / 1e6
    pace = (full[-1].path_time - full[0].path_time) / (at[-1] - at[0])
    return [
        *rows,
        ("True tip at full speed", f"{np.sqrt(np.mean(errors**2)):.2f} mm RMS"),
        ("The same, at most", f"{errors.max():.2f} mm"),
        ("The result's figure, whole path", f"{1e3 * result.rms_error:.2f} mm RMS"),
        ("Speed that the monitor allowed", f"{pace * speed:.3f} m/s"),
        ("Feedback that said holding", f"{sum(each.holding for each in full)} of {len(full)}"),
        ("Commands for each input", f"{len(sent) / (stamps >= sent[0]).sum():.3f}"),
        ("From the latest input to a command", f"{np.median(latency):.1f} ms in the median"),
    ]


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--speed", type=float, default=0.6, help="in m/s")
    parser.add_argument("--seconds", type=float, default=10.0, help="at that speed; up to 40")
    parser.add_argument("--lag", type=float, default=0.0, help="s, of the drive; it is stated")
    options = parser.parse_args()
    rclpy.init(args=[])
    with tempfile.TemporaryDirectory() as scratch:
        table = measure(Path(scratch), options.speed, options.seconds, options.lag)
    show(f"A circle at {options.speed:g} m/s through follow_tip_path", table)
