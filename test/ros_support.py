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
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.action import ActionClient
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile
from rosgraph_msgs.msg import Clock
from std_srvs.srv import SetBool
from support import ROOT

from softbot_models.action import FollowTipPath
from softbot_models.nodes.conversions import pose, tensions_message
from softbot_models.nodes.runner import PARENT_VARIABLE
from softbot_models.pipeline.parameters.node_parameters import NODE_SETTINGS
from softbot_models.recordings.messages.fields import header_stamp, marker_values

PATIENCE = 120  # s after which a wait fails. No test that passes depends on it.
ASK_AGAIN = 3  # s without a reply, after which a request is repeated


class Graph(contextlib.AbstractContextManager):
    """``fork`` starts Python's modules, as ``forking.Forked``. Without it each starts afresh."""

    def __init__(self, folder, fork=None):
        self.fork = fork
        self.folder, self.namespace = folder, f"/test_{uuid.uuid4().hex[:8]}"
        self.node = Node("probe", namespace=self.namespace)
        self.executor = SingleThreadedExecutor()
        self.executor.add_node(self.node)
        self.processes = []
        self.started = {}  # the latest process of each full node name
        self.diagnostics = self.listen(DiagnosticArray, "/diagnostics")

    def __exit__(self, *_):
        for process in self.processes:
            if process.poll() is None:
                process.send_signal(signal.SIGINT)
        for process in self.processes:
            try:
                process.wait(PATIENCE)
            finally:
                process.kill()
        self.executor.shutdown()
        for waitable in list(self.node.waitables):
            if isinstance(waitable, ActionClient):
                waitable.destroy()
        self.node.destroy_node()
        for process in self.processes:
            log = process.log.read_text()
            assert "Traceback" not in log and "a callback failed" not in log, log

    def spawn(self, *command):
        log = self.folder / f"process_{len(self.processes)}.log"
        words = [str(word) for word in command]
        place = {"cwd": self.folder, "env": {**os.environ, PARENT_VARIABLE: str(os.getpid())}}
        with open(log, "w") as stream:
            if self.fork and words[:2] == [sys.executable, "-m"]:
                process = self.fork(words[2], words[3:], log, **place)
            else:
                process = subprocess.Popen(words, stdout=stream, stderr=stream, **place)
        process.log = log
        self.processes.append(process)
        return process

    def start(self, name, below="", **parameters):
        if name == "contact_monitor":
            parameters.setdefault("start_at_rest", True)
        file = self.folder / f"parameters_{len(self.processes)}.yaml"
        file.write_text(
            yaml.safe_dump({"/**": {"ros__parameters": {"use_sim_time": False, **parameters}}})
        )
        ros = ["--ros-args", "-r", f"__ns:={self.namespace}{below}", "--params-file", file]
        process = self.spawn(sys.executable, "-m", "softbot_models.nodes.runner", name, *ros)
        self.started[f"{self.namespace}{below}/{name}"] = process
        return process

    def softbot(self, *words):
        ros = ["--ros-args", "-r", f"__ns:={self.namespace}"]
        return self.spawn(sys.executable, "-m", "softbot_models.cli.main", *words, *ros)

    def listen(self, message_type, topic, depth=2000):
        heard = []
        self.node.create_subscription(message_type, topic, heard.append, depth)
        return heard

    def publisher(self, message_type, topic, qos=2000):
        """Return a publisher once somebody hears it."""
        publisher = self.node.create_publisher(message_type, topic, qos)
        self.until(publisher.get_subscription_count)
        self.meet()
        return publisher

    def running(self):
        """Return the full names of the package's nodes in this namespace."""
        found = {
            f"{namespace}/{name}"
            for name, namespace in self.node.get_node_names_and_namespaces()
            if name in NODE_SETTINGS and namespace.startswith(self.namespace)
        }
        ended = {name for name, process in self.started.items() if process.poll() is not None}
        return (found | set(self.started)) - ended

    def meet(self, meanwhile=None):
        """Wait until each node has discovered all the probe's readers and writers so far.

        DDS announces them in order, so a reply to a client that is made now proves it.
        """
        for name in self.running():
            client = self.node.create_client(GetParameters, f"{name}/get_parameters")
            self._ask(
                client, GetParameters.Request(), meanwhile, lambda n=name: n not in self.running()
            )
            self.node.destroy_client(client)

    def _ask(self, client, request, meanwhile, gone=lambda: False):
        """Return the reply. Asks again, since a server drops replies to unknown clients."""
        futures, due = [], 0.0

        def answered():
            nonlocal due
            if any(future.done() for future in futures) or gone():
                return True
            if time.monotonic() > due and client.service_is_ready():
                futures.append(client.call_async(request))
                due = time.monotonic() + ASK_AGAIN
            return False

        self.until(answered, meanwhile)
        return next((future.result() for future in futures if future.done()), None)

    def now(self):
        return self.node.get_clock().now().nanoseconds

    def spin(self, seconds):
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self.executor.spin_once(left)

    def until(self, condition, meanwhile=None, timeout=PATIENCE):
        deadline = time.monotonic() + timeout
        while not condition():
            assert time.monotonic() < deadline, (
                f"timed out; {[p.log.read_text() for p in self.processes]}; {self.diagnostics[-3:]}"
            )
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
            self.meet(meanwhile)
        return self._ask(client, service_type.Request(**fields), meanwhile)

    def set(self, node, name, value):
        parameter = Parameter(name, value=value).to_parameter_msg()
        return self.call(SetParameters, f"{node}/set_parameters", parameters=[parameter]).results[0]


def start_the_example(graph, simulated=False):
    """Start the example and its nodes. Return the monitor's process, targets and markers."""
    clock = {"use_sim_time": simulated}
    graph.start("arm_simulator", **clock)
    graph.start("backbone_planner", **clock)
    graph.start("backbone_predictor", **clock, merge_window=0)
    monitor = graph.start(
        "contact_monitor", **clock, merge_window=0, watchdog=30 if simulated else 1
    )
    targets, markers = graph.listen(PointStamped, "target"), graph.listen(PoseArray, "markers")
    ros = ["--ros-args", "-r", f"__ns:={graph.namespace}", "-p", f"use_sim_time:={simulated}"]
    graph.spawn(sys.executable, ROOT / "examples/follow_path.py", *ros)
    return monitor, targets, markers


def path_and_tips(targets, markers):
    """Return the targets (n, 3), and the true tips at their stamps."""
    path = np.array([[header_stamp(t), t.point.x, t.point.y, t.point.z] for t in targets[:-10]])
    tips = np.array([[header_stamp(m), *marker_values(m)[-3:]] for m in markers])
    true = [np.interp(path[:, 0], tips[:, 0], axis) for axis in tips.T[1:]]
    return path[:, 1:], np.column_stack(true)


def follow_the_example(graph, seconds):
    """Run the example in real time. Return the monitor's process, the path and the true tips."""
    monitor, targets, markers = start_the_example(graph)
    graph.until(lambda: len(targets) > 100 * seconds, timeout=seconds + PATIENCE)
    return monitor, *path_and_tips(targets, markers)


def start_the_controller(graph, meanwhile=None, **parameters):
    """Start tip_controller on the simulator, with parameters for all. Return the processes."""
    names = ("tip_controller", "contact_monitor", "backbone_predictor")
    processes = {name: graph.start(name, **parameters) for name in names}
    graph.until(lambda: all(graph.health(name)[1] for name in names))
    processes["arm_simulator"] = graph.start("arm_simulator", **parameters)
    graph.until(lambda: graph.health("arm_simulator")[1])
    graph.until(lambda: graph.health("tip_controller")[0] == 0, meanwhile)
    return processes


class PathClient:
    """Enables tip_controller and sends it goals."""

    def __init__(self, graph):
        self.graph, self.feedback, self.handle = graph, [], None
        self.client = ActionClient(
            graph.node,
            FollowTipPath,
            "follow_tip_path",
            feedback_sub_qos_profile=QoSProfile(depth=2000),
        )
        graph.until(self.client.server_is_ready)
        graph.meet()

    def enable(self, enabled=True):
        return self.graph.call(SetBool, "tip_controller/enable", data=enabled)

    def send(self, positions, times=(), frame_id="", **fields):
        """Return the future of the goal's result."""
        poses = [pose(row) for row in np.reshape(positions, (-1, 3)).astype(float).tolist()]
        goal = FollowTipPath.Goal(times=[float(each) for each in times], poses=poses, **fields)
        goal.header.frame_id = frame_id
        accepted = self.client.send_goal_async(goal, lambda m: self.feedback.append(m.feedback))
        self.graph.until(accepted.done)
        self.handle = accepted.result()
        return self.handle.get_result_async()


def clock_message(now):
    return Clock(clock=tensions_message(now, []).header.stamp)
