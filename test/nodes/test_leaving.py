"""Ending a node's process."""

import sys

import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from ros_support import PATIENCE

STUCK = """
import ctypes, rclpy
from softbot_models.nodes.support import leaving

class Stuck(rclpy.node.Node):
    def destroy_node(self):
        ctypes.PyDLL(None).pause()  # holds the interpreter's lock, as rclpy does

rclpy.init()
leaving._DEADLINE = 0.2
leaving.leave(Stuck("stuck"))
"""


def test_a_node_that_hangs_as_it_is_destroyed_still_ends(graph):
    process = graph.spawn(sys.executable, "-c", STUCK)
    assert process.wait(PATIENCE) == 1
    assert "in destroy_node" in process.log.read_text()
