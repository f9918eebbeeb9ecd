"""Real nodes in processes of their own, and a node of ours to talk to them."""

import contextlib
import os
import signal
import subprocess
import sys
import time
import uuid

import numpy as np
import yaml
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PointStamped, PoseArray
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from support import ROOT

from softbot_models.nodes.conversions import tensions_message
from softbot_models.nodes.runner import PARENT_VARIABLE
from softbot_models.recordings.messages import header_stamp, marker_values


class Graph(contextlib.AbstractContextManager):
    def __init__(self, folder):
        self.folder, self.namespace = folder, f"/test_{uuid.uuid4().hex[:8]}"
        self.node = Node("probe", namespace=self.namespace)
        self.executor = SingleThreadedExecutor()
        self.executor.add_node(self.node)
        self.processes = []
        self.diagnostics = self.listen(DiagnosticArray, "/diagnostics")

    def __exit__(self, *_):
        for process in self.processes:
            if process.poll() is None:
                process.send_signal(signal.SIGINT)
        for process in self.processes:
            try:
                process.wait(15)
            finally:
                process.kill()
        self.executor.shutdown()
        self.node.destroy_node()
        for process in self.processes:
            log = process.log.read_text()
            assert "Traceback" not in log and "a callback failed" not in log, log

    def spawn(self, *command):
        log = self.folder / f"process_{len(self.processes)}.log"
        environment = {**os.environ, PARENT_VARIABLE: str(os.getpid())}
        with open(log, "w") as stream:
            process = subprocess.Popen(
                [str(word) for word in command],
                stdout=stream,
                stderr=stream,
                cwd=self.folder,
                env=environment,
            )
        process.log = log
        self.processes.append(process)
        return process

    def start(self, name, below="", **parameters):
        file = self.folder / f"parameters_{len(self.processes)}.yaml"
        file.write_text(
            yaml.safe_dump({"/**": {"ros__parameters": {"use_sim_time": False, **parameters}}})
        )
        ros = ["--ros-args", "-r", f"__ns:={self.namespace}{below}", "--params-file", file]
        return self.spawn(sys.executable, "-m", "softbot_models.nodes.runner", name, *ros)

    def softbot(self, *words):
        ros = ["--ros-args", "-r", f"__ns:={self.namespace}"]
        return self.spawn(sys.executable, "-m", "softbot_models.cli.main", *words, *ros)

    def listen(self, message_type, topic):
        heard = []
        self.node.create_subscription(message_type, topic, heard.append, 2000)
        return heard

    def publisher(self, message_type, topic, qos=2000):
        """Return a publisher once somebody hears it."""
        publisher = self.node.create_publisher(message_type, topic, qos)
        self.until(publisher.get_subscription_count)
        self.spin(0.5)
        return publisher

    def now(self):
        return self.node.get_clock().now().nanoseconds

    def spin(self, seconds):
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self.executor.spin_once(left)

    def until(self, condition, meanwhile=None, timeout=30):
        deadline = time.monotonic() + timeout
        while not condition():
            logs = [process.log.read_text() for process in self.processes]
            assert time.monotonic() < deadline, f"timed out; {logs}; {self.diagnostics[-3:]}"
            if meanwhile:
                meanwhile()
            self.spin(0.01)

    def feed(self, publisher, tensions):
        """Return what sends these tensions once, stamped now."""
        return lambda: publisher.publish(tensions_message(self.now(), tensions))

    def health(self, name):
        """Return a node's latest level and message."""
        for array in reversed(self.diagnostics):
            if array.status[0].name == f"{self.namespace[1:]}/{name}":
                return array.status[0].level[0], array.status[0].message
        return None, ""

    def call(self, service_type, name, meanwhile=None, **fields):
        known = [c for c in self.node.clients if c.srv_name == name]
        client = known[0] if known else self.node.create_client(service_type, name)
        if not known:
            self.until(client.service_is_ready, meanwhile)
            ready = time.monotonic() + 0.3
            self.until(lambda: time.monotonic() > ready, meanwhile)
        future = client.call_async(service_type.Request(**fields))
        self.until(future.done, meanwhile)
        return future.result()

    def set(self, node, name, value):
        parameter = Parameter(name, value=value).to_parameter_msg()
        return self.call(SetParameters, f"{node}/set_parameters", parameters=[parameter]).results[0]


def follow_the_example(graph, seconds):
    """Run the example controller, and return the monitor's process, the path and the true tips."""
    for name in ("arm_simulator", "backbone_predictor", "backbone_planner"):
        graph.start(name)
    monitor = graph.start("contact_monitor")
    targets, markers = graph.listen(PointStamped, "target"), graph.listen(PoseArray, "markers")
    example = ROOT / "examples/follow_path.py"
    graph.spawn(sys.executable, example, "--ros-args", "-r", f"__ns:={graph.namespace}")
    graph.until(lambda: len(targets) > 100 * seconds, timeout=seconds + 80)
    path = np.array([[header_stamp(t), t.point.x, t.point.y, t.point.z] for t in targets[:-10]])
    tips = np.array([[header_stamp(m), *marker_values(m)[-3:]] for m in markers])
    true = [np.interp(path[:, 0], tips[:, 0], axis) for axis in tips.T[1:]]
    return monitor, path[:, 1:], np.column_stack(true)
