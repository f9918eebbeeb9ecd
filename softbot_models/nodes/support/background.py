"""Services whose work runs in a thread of its own, so that it delays no other callback."""

from __future__ import annotations

import concurrent.futures
from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.qos import QoSProfile
from rclpy.task import Future

from softbot_models.common import InputError
from softbot_models.nodes.support.shell import Shell
from softbot_models.pipeline.parameters.settings import S

MAX_WAITING = 8  # requests to one service, with the one that is being worked on
_STOPPING = "the node is stopping"

#: Takes a request and its response in the node's thread, and returns the work that fills it in.
Handler = Callable[[Any, Any], Callable[[], None]]


class BackgroundShell(Shell[S]):
    """A node with slow services. Before it ends, it answers every request that it has taken."""

    def __init__(self, name: str, defaults: S) -> None:
        super().__init__(name, defaults)
        self._jobs: dict[concurrent.futures.Future[None], Future] = {}
        self._workers: list[concurrent.futures.ThreadPoolExecutor] = []
        self._finished = self.create_guard_condition(self._collect)
        self._open, self._stopping = 0, False

    def serve_in_background(self, service_type: Any, name: str, handler: Handler) -> None:
        """Offer a service with a thread of its own. Handler and work raise to refuse a request."""
        worker, waiting = concurrent.futures.ThreadPoolExecutor(1, name), 0
        self._workers.append(worker)

        async def answer(request: Any, response: Any) -> Any:
            nonlocal waiting
            waiting, self._open = waiting + 1, self._open + 1
            try:
                if self._stopping:
                    raise InputError(_STOPPING)
                if waiting > MAX_WAITING:
                    raise InputError(f"{MAX_WAITING} calls of {name} are waiting; call again later")
                job = worker.submit(handler(request, response))
                self._jobs[job] = done = Future(executor=self.executor)
                job.add_done_callback(lambda _: self._finished.trigger())
                await done
                if job.cancelled():
                    raise InputError(_STOPPING)
                job.result()
                response.success = True
                self.requests.accepted += 1
                return response
            except Exception as error:
                return self._refusal(service_type, error)
            finally:
                waiting, self._open = waiting - 1, self._open - 1
                self.answering()

        options = {"qos_profile": QoSProfile(depth=200), "callback_group": ReentrantCallbackGroup()}
        self.create_service(service_type, name, answer, **options)

    def winding_down(self) -> bool:
        """Refuse the requests that still wait, and return whether an answer is still due."""
        self._stopping = True
        for worker in self._workers:
            worker.shutdown(wait=not self._open, cancel_futures=True)
        return self._open > 0

    def _collect(self) -> None:
        for job in [job for job in self._jobs if job.done()]:
            self._jobs.pop(job).set_result(None)
