"""Imports run one way, and only what may need a heavy library imports it."""

import ast
import graphlib
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "softbot_models"
LAYERS = [
    {"cli"},
    {"nodes"},
    {"pipeline"},
    {"control"},
    {"backbone", "contact", "deflection"},
    {"rod", "koopman", "recordings"},
    {"actuators"},
    {"values", "compiling", "differences", "layout", "parameters"},
    {"files"},
    {"common"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}
GENERATED = {"msg", "srv", "action"}
ROS = {"rclpy", "launch", "launch_ros", "ament_index_python", "tf2_ros", "rosbag2_py"}
HEAVY = {"torch", "matplotlib", "rosbags", "tqdm"}
NODES = [
    "arm_simulator",
    "backbone_planner",
    "backbone_predictor",
    "contact_monitor",
    "deflection_server",
    "tip_controller",
]


@cache
def imports():
    """Return rows of a file, its part of the package, and the words of a name that it imports."""
    rows = []
    for path in sorted(PACKAGE.rglob("*.py")):
        file = path.relative_to(PACKAGE)
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                names = [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{file} has a relative import"
                names = [f"{node.module}.{alias.name}" for alias in node.names]
            else:
                continue
            rows += [(file, Path(file.parts[0]).stem, name.split(".")) for name in names]
    return rows


def is_ros(words):
    if words[0] == "softbot_models":
        return words[1] in GENERATED
    return words[0] in ROS or words[0].endswith(("_msgs", "_srvs", "_interfaces"))


def test_imports_run_one_way():
    upward = [
        f"{file} imports {'.'.join(words)}"
        for file, part, words in imports()
        if words[0] == "softbot_models" and not is_ros(words) and DEPTH[words[1]] < DEPTH[part]
    ]
    assert not upward


def test_no_imports_run_in_a_circle():
    """Those inside a function or under TYPE_CHECKING count too."""

    def module(parts):
        return tuple(part for part in parts if part != "__init__")

    files = (path.relative_to(PACKAGE).with_suffix("") for path in PACKAGE.rglob("*.py"))
    needs = {module(file.parts): set() for file in files}
    for file, _, words in imports():
        if words[0] == "softbot_models" and not is_ros(words):
            used = tuple(words[1:]) if tuple(words[1:]) in needs else tuple(words[1:-1])
            needs[module(file.with_suffix("").parts)].add(used)
    assert len(list(graphlib.TopologicalSorter(needs).static_order())) == len(needs) > 100


def test_the_lowest_packages_know_nothing_of_each_other():
    lowest = LAYERS[DEPTH["rod"]]
    across = [
        f"{file} imports {words[1]}"
        for file, part, words in imports()
        if words[0] == "softbot_models" and part in lowest and words[1] in lowest - {part}
    ]
    assert not across


def test_only_the_nodes_import_ros():
    assert {part for _, part, words in imports() if is_ros(words)} == {"nodes"}


@pytest.mark.ros
@pytest.mark.slow
def test_running_nodes_import_no_heavy_library_and_none_of_the_fit(tmp_path):
    modules = ", ".join(f"softbot_models.nodes.{node}" for node in NODES)
    script = f"import sys, {modules}; print(*sys.modules)"
    command = [sys.executable, "-c", script]  # away from the source, which has no messages
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert not set(result.stdout.split()) & {*HEAVY, "softbot_models.backbone.identification"}
