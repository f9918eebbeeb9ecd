"""Starting a node as a process, and ending it cleanly. The slow imports come after the signals."""

from __future__ import annotations

import importlib
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

#: The id of a process that this one must not outlive. `ros2 launch` leaves its nodes running when
#: it gets SIGTERM, and a node that goes on commanding an arm is worse than one that stops.
PARENT_VARIABLE = "SOFTBOT_PARENT_PID"


class Stop:
    """True once SIGINT, SIGTERM or SIGHUP has come, or the parent has gone."""

    def __init__(self) -> None:
        self.signals = 0
        self._watch_parent = PARENT_VARIABLE in os.environ
        self._parent = os.getppid()
        if self._watch_parent and not _alive(int(os.environ[PARENT_VARIABLE])):
            self.signals = 1
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, self._count)

    def __bool__(self) -> bool:
        return self.signals > 0 or (self._watch_parent and os.getppid() != self._parent)

    def _count(self, *_: object) -> None:
        self.signals += 1


def _alive(process: int) -> bool:
    try:
        os.kill(process, 0)
    except OSError:
        return False
    return True


@contextmanager
def ros(arguments: Sequence[str] | None = None) -> Iterator[None]:
    """Run rclpy without its signal handlers, whose shutdown races with callbacks."""
    from softbot_models.common import InputError

    try:
        import rclpy
        from rclpy.signals import SignalHandlerOptions

        importlib.import_module("softbot_models.msg")
    except ImportError as error:
        raise InputError(
            f"ROS 2 or this package's messages are not available ({error}). Source the workspace "
            "or install with pip, and do not start Python in the source folder"
        ) from None
    try:
        rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    except Exception as error:  # rcl has no common base for a bad argument or parameter file
        raise InputError(f"ROS refused its arguments: {error}") from None
    try:
        yield
    finally:
        rclpy.try_shutdown()


def main(name: str, arguments: Sequence[str] | None = None) -> int:
    """Run the node of this name until it is told to stop, and return the exit status."""
    stop = Stop()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # threads only slow small products down
    from softbot_models.common import InputError, MissingNumba, require_numba
    from softbot_models.nodes.support.arguments import expand_parameter_files

    try:
        require_numba()  # now, since a node outlives an error in a callback
        with ros(expand_parameter_files(sys.argv if arguments is None else arguments, name)):
            module = importlib.import_module(f"softbot_models.nodes.{name}")
            getattr(module, name.title().replace("_", "") + "Node")().run(stop)
    except (InputError, MissingNumba) as error:
        print(f"{name}: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[1:]))
