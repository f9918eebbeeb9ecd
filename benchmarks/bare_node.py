"""The peer of the latency benchmark: an rclpy node that does no work.

Its first argument gives the length of each array in the state that it publishes, as JSON.
"""

import contextlib
import json
import sys
from array import array

import rclpy
from rclpy.executors import ExternalShutdownException
from std_srvs.srv import Empty

from softbot_models.msg import BackboneState, TendonTensions

if __name__ == "__main__":
    sizes = json.loads(sys.argv[1])
    rclpy.init()
    node = rclpy.create_node("bare")
    state = BackboneState(
        model_id="0" * 16, **{name: array("d", [0.5] * size) for name, size in sizes.items()}
    )
    publisher = node.create_publisher(BackboneState, "backbone_state", 10)

    def republish(message):
        state.header = message.header
        publisher.publish(state)

    node.create_subscription(TendonTensions, "tendon_tensions", republish, 10)
    node.create_service(Empty, "empty", lambda request, response: response)
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)
