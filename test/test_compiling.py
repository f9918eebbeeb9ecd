"""The cache of compiled loops."""

import os
import subprocess
import sys

import pytest

LOOP = """
from softbot_models.compiling import compiled

@compiled
def double(value):
    return 2 * value

print("ready", flush=True)
input()
print(double(21), len(double.stats.cache_misses))
"""


@pytest.mark.slow
def test_of_processes_that_start_together_only_one_compiles(tmp_path):
    (tmp_path / "loop.py").write_text(LOOP)
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": tmp_path}
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", "import loop"]
    processes = [subprocess.Popen(command, env=environment, **options) for _ in range(2)]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * 2
    for process in processes:
        print(file=process.stdin, flush=True)
    assert sorted(process.communicate()[0] for process in processes) == ["42 0\n", "42 1\n"]
