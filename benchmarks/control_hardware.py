"""tip_controller over DDS on the arms with the faults of hardware, through a Float64MultiArray.

Predictor, monitor and controller are given the model, the command's topic and type, and no force
limit. Their clock is simulated, and waits for them. MODELS names a folder that keeps the fits.
"""

import tempfile
import time
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import rclpy
from common import show
from fitted import plant_model, plant_model_path
from geometry_msgs.msg import PoseArray
from hardware_loop import HardwareLoop
from ros_support import Graph, PathClient, clock_message
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Float64MultiArray
from support import SECOND, STEP

from softbot_models.contact.alarm import Level
from softbot_models.control.controller import shortest_period
from softbot_models.msg import ContactStatus, TendonTensions
from softbot_models.nodes.conversions import markers_message, tensions_message
from softbot_models.recordings.messages.fields import header_stamp

ARMS = {"tension": ("A", 0.6), "motors": ("B", 0.2)}  # the kind, and the circle's speed in m/s
NODES = "backbone_predictor", "contact_monitor", "tip_controller"
TOPIC = "drive/commands"
PATIENCE = 0.25  # s on the wall clock that a step waits for the nodes
SECONDS, SCORED = 5.0, (1.3, 4.0)  # of the path


class Drive:
    """The plant as a lab's node. A command acts a step after the readings that it is for."""

    def __init__(self, graph, plant, period):
        self.plant, self.now, self.tips, self.unanswered = plant, SECOND, {}, 0
        self.reading, self.stepped_at, self.commanded_at = plant.read(), 0.0, None
        self.acting = self.command = np.zeros(len(self.reading.inputs))
        self.between, node = round(period * SECOND) - STEP, graph.node
        self.clock = node.create_publisher(Clock, "/clock", 10)
        self.inputs = node.create_publisher(TendonTensions, "tendon_tensions", 10)
        self.markers = node.create_publisher(PoseArray, "markers", 10)
        self.statuses = graph.listen(ContactStatus, "contact_status")
        node.create_subscription(Float64MultiArray, TOPIC, self.on_command, 10)
        self.timer = node.create_timer(0.004, self.step)

    def on_command(self, message):
        self.command, self.commanded_at = np.array(message.data), self.now

    def step(self):
        judged = self.statuses and header_stamp(self.statuses[-1]) >= self.now
        commanded = self.commanded_at is None or self.commanded_at + self.between >= self.now
        if not (judged and commanded):
            if time.monotonic() - self.stepped_at < PATIENCE:
                return
            self.unanswered += self.commanded_at is not None
        self.reading, self.now = self.plant.step(self.acting), self.now + STEP
        self.acting = self.command
        self.tips[self.now] = self.plant.tip @ self.plant.base
        self.clock.publish(clock_message(self.now))
        self.markers.publish(markers_message(self.now, "", self.reading.markers))
        self.inputs.publish(tensions_message(self.now, self.reading.inputs))
        self.stepped_at = time.monotonic()


def measure(folder, arm):
    """Return the table's rows for one run."""
    kind, speed = ARMS[arm]
    model = plant_model(kind)
    offline = HardwareLoop(model, kind, 1)
    times, path = offline.circle(speed, SECONDS)
    own = {
        "contact_monitor": {"force_limit": 1e6, "start_at_rest": False},
        "tip_controller": {"command_topic": TOPIC, "command_type": "Float64MultiArray"},
    }
    shared = {"model": str(plant_model_path(kind).resolve()), "use_sim_time": True}
    with Graph(folder) as graph:
        for name in NODES:
            graph.start(name, **shared, **own.get(name, {}))
        client = PathClient(graph)
        drive = Drive(graph, offline.plant, shortest_period(model))
        graph.until(lambda: graph.health("tip_controller")[0] == Level.OK)
        graph.until(lambda: client.enable().success)
        ended = client.send(path, times)
        graph.until(ended.done, timeout=300)
        drive.timer.cancel()
    rows = [("Result", ended.result().result.message)]
    feedback = list({header_stamp(each): each for each in client.feedback}.values())
    scored = [each for each in feedback if SCORED[0] <= each.path_time <= SCORED[1]]
    if not scored:
        return rows
    true = np.array([drive.tips[header_stamp(each)] for each in scored])
    wanted = [[each.reference.x, each.reference.y, each.reference.z] for each in scored]
    errors = 1e3 * np.linalg.norm((true - wanted)[:, : 2 + model.motor_driven], axis=1)
    took = (header_stamp(scored[-1]) - header_stamp(scored[0])) / SECOND
    pace = (scored[-1].path_time - scored[0].path_time) / took
    holds = [each.message for each in feedback if each.holding]
    return [
        *rows,
        ("True tip", f"{np.sqrt(np.mean(errors**2)):.1f} mm RMS, {errors.max():.1f} mm at most"),
        ("Speed", f"{pace * speed:.2f} m/s"),
        ("Feedback that said holding", f"{len(holds)} of {len(feedback)}"),
        *(("", message) for message in holds[:1]),
        ("Steps that went on without an answer", drive.unanswered),
    ]


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("arms", nargs="*", default=list(ARMS), help="tension, motors or both")
    options = parser.parse_args()
    rclpy.init(args=[])
    for name in options.arms:
        with tempfile.TemporaryDirectory() as scratch:
            show(f"The fast circle over DDS: {name}", measure(Path(scratch), name))
