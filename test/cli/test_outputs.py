"""No output destroys an input or another output, and an interrupted write leaves nothing."""

import importlib
import os
import shutil
import signal
import subprocess
import sys
from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from softbot_models.cli import arguments
from softbot_models.cli.main import COMMANDS
from softbot_models.files import atomic_write, shipped

# In each, IN is an input or another output, and OUT is an output.
CLASHES = [
    "simulate IN -o OUT",
    "simulate a.csv --arm IN -o OUT",
    "excite --arm IN -o OUT",
    "demo --arm IN -o OUT",
    "convert IN -o OUT",
    "convert a.csv --marker-file IN -o OUT",
    "convert a.csv --msg-path IN -o OUT",
    "convert a.csv --msg-path . -o OUT",
    "fit a.csv IN -o OUT",
    "fit a.csv --arm IN -o m.npz --calibrated-arm OUT",
    "fit a.csv --arm a.yaml -o IN --calibrated-arm OUT",
    "align a.csv --model IN -o OUT",
    "predict a.csv --model IN -o OUT",
    "evaluate IN --report OUT",
    "replay a.csv --params IN -o OUT",
    "replay a.csv --expect IN -o OUT",
]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("words", CLASHES)
def test_an_output_is_no_other_file_of_its_command_by_any_name(softbot, tmp_path, words):
    Path("kept.msg").write_text("precious")
    Path("soft").symlink_to("kept.msg")
    Path("here").symlink_to(".")
    os.link("kept.msg", "hard")
    for name in ("kept.msg", f"../{tmp_path.name}/kept.msg", "here/kept.msg", "soft", "hard"):
        status, _, err = softbot(*words.replace("IN", "kept.msg").replace("OUT", name).split())
        assert status == 2 and ("would replace the input" in err or "are the same file" in err)
    assert Path("kept.msg").read_text() == Path("hard").read_text() == "precious"


@pytest.mark.parametrize("second", ["new", "./new", "link"])
def test_two_outputs_are_not_one_new_file(softbot, second):
    Path("link").symlink_to("new")
    status, _, err = softbot("fit", "a.csv", "--arm", "a", "-o", "new", "--calibrated-arm", second)
    assert status == 2 and "are the same file" in err


@pytest.mark.parametrize("bag", ["bag", "bag/metadata.yaml", "bag/example_bag.mcap"])
def test_nothing_is_written_into_an_input_bag(softbot, tmp_path, bag):
    shutil.copytree(shipped("resource/example_bag"), "bag")
    os.link("bag/example_bag.mcap", "hard")
    Path("soft").symlink_to("bag/new.csv")
    before = contents(tmp_path)
    for output in ("bag/metadata.yaml", "bag/example_bag.mcap", "bag/new.mcap", "hard", "soft"):
        for command in ("convert", "replay"):
            status, _, err = softbot(command, bag, "-o", output)
            assert status == 2 and "the input" in err
    assert contents(tmp_path) == before
    assert softbot("convert", bag, "-o", "beside.csv")[0] == 0


def test_a_shipped_default_counts_as_an_input(softbot):
    Path("model").symlink_to(shipped("resource/reference_arm.npz"))
    status, _, err = softbot("align", "missing.csv", "-o", "model")
    assert status == 2 and "would replace the input" in err


@pytest.mark.parametrize("command", COMMANDS)
def test_each_option_that_names_a_file_is_checked(command):
    parser = ArgumentParser()
    importlib.import_module(f"softbot_models.cli.{command}").add_arguments(parser)
    kinds = ("FILE", "OUT", "MODEL", "BAG", "ARM", "RECORDING")
    files = {action.dest for action in parser._actions if str(action.metavar).startswith(kinds)}
    assert files <= {*arguments._INPUTS, *arguments._OUTPUTS}


def test_simulate_refuses_a_run_that_would_take_days(softbot, tmp_path):
    Path("in.csv").write_text("t,u1,u2,u3\n" + "".join(f"{k}00,1,2,3\n" for k in range(9901)))
    status, _, err = softbot("simulate", "in.csv", "-o", "out.csv")
    assert status == 2 and "990000 s is over the limit" in err and "--time-unit" in err
    assert os.listdir(tmp_path) == ["in.csv"]


WRITING = """
import sys, time
from softbot_models.files import atomic_write
from softbot_models.recordings.bags.writer import new_bag
with atomic_write("old.csv") as scratch, new_bag("bag"):
    scratch.write_text("half")
    print("writing", flush=True)
    time.sleep(60)
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_in_mid_write_ends_the_program_and_leaves_nothing(tmp_path, number):
    pytest.importorskip("rosbags")
    (tmp_path / "old.csv").write_text("whole")
    with subprocess.Popen(
        [sys.executable, "-c", WRITING],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # also under nohup
    ) as process:
        assert process.stdout.readline() and len(os.listdir(tmp_path)) == 3
        process.send_signal(number)
        assert process.wait(30) == -number
    assert os.listdir(tmp_path) == ["old.csv"] and (tmp_path / "old.csv").read_text() == "whole"


@pytest.mark.parametrize("handler", [signal.SIG_DFL, signal.SIG_IGN, print])
def test_writing_leaves_a_programs_own_handler_and_works_in_any_thread(tmp_path, handler):
    def write(name):
        with atomic_write(tmp_path / name) as scratch:
            scratch.touch()
            return signal.getsignal(signal.SIGTERM)

    before = signal.signal(signal.SIGTERM, handler)
    try:
        assert write("a") == handler or handler == signal.SIG_DFL
        with ThreadPoolExecutor() as pool:
            pool.submit(write, "b").result()
        assert signal.getsignal(signal.SIGTERM) == handler
    finally:
        signal.signal(signal.SIGTERM, before)
    assert sorted(os.listdir(tmp_path)) == ["a", "b"]
