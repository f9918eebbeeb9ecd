"""Taking a node off the graph without hanging in the middleware."""

from __future__ import annotations

import faulthandler
import time

from rclpy.node import Node

_QUIET = 0.15  # s in which nodes that stop together finish telling each other so
_DEADLINE = 10.0  # s
_STDERR = 2


def leave(node: Node) -> None:
    """Destroy a process's last node. If that hangs, end the process with status 1.

    Fast DDS can spin for good if it destroys a participant while it handles the news that another
    node's topic has gone. So the topics go first, and the participant a moment later. The hang
    holds the interpreter's lock, which faulthandler's timer does not need.
    """
    faulthandler.dump_traceback_later(_DEADLINE, exit=True, file=_STDERR)
    try:
        with node.handle:  # keeps the participant
            node.destroy_node()
            time.sleep(_QUIET)
    finally:
        faulthandler.cancel_dump_traceback_later()
