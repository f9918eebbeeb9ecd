"""Starting a module as a process that has the package's slow imports behind it.

Most of a node's start goes into numba, scipy and the package, so a fork server imports them once.
It imports nothing of ROS, whose libraries start threads: each process does that after the fork.
"""

import contextlib
import multiprocessing
import multiprocessing.forkserver
import os
import runpy
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from numba.core.registry import cpu_target

import softbot_models.pipeline.controller.supervisor
import softbot_models.pipeline.replay.replay
import softbot_models.pipeline.simulator.simulated_arm  # noqa: F401

cpu_target.target_context.refresh()  # what numba imports before it loads its first function


class Forked:
    """Does as ``Popen`` of ``python -m module words``, with all its output in the file ``log``.

    The process ends without the interpreter's finalisation, so it shows no fault of that stage.
    """

    def __init__(self, module, words, log, cwd, env):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__])
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(Path(__file__).parent)  # the server imports from where it starts
            multiprocessing.forkserver.ensure_running()
        self._process = context.Process(target=_run, args=(module, words, log, cwd, env))
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(f"process {self.pid}", timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            with contextlib.suppress(ProcessLookupError):  # the server has yet to report its end
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _run(module, words, log, cwd, env):
    with open(log, "w") as stream:
        for descriptor in (1, 2):
            os.dup2(stream.fileno(), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv[1:] = words
    threading.Thread(target=_end_with_the_tests, daemon=True).start()
    runpy.run_module(module, run_name="__main__", alter_sys=True)


def _end_with_the_tests():
    """A node watches its parent, but that is the server, which lasts as long as any node."""
    multiprocessing.parent_process().join()
    os.kill(os.getpid(), signal.SIGTERM)
