"""Fixtures for all tests. pytest puts this folder on the path, for its subfolders too."""

import fcntl
import os
import sys

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Tests that run side by side must not hear each other's /clock.
os.environ["ROS_DOMAIN_ID"] = str(
    int(os.environ.get("ROS_DOMAIN_ID", "87"))
    + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
)
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ.setdefault(
    "FASTDDS_DEFAULT_PROFILES_FILE", os.path.join(os.path.dirname(__file__), "quick_discovery.xml")
)

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from support import SHARED, brief_training, smooth_tensions

from softbot_models.backbone import load_model, save_model
from softbot_models.backbone.identification import fit_model
from softbot_models.cli.main import main
from softbot_models.recordings import Episode, read_recording
from softbot_models.rod import load_arm, simulate

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


class SkipWithoutBagLibraries:
    """The last import finder: skips a test that needs a library which rosdep does not install."""

    @staticmethod
    def find_spec(name, *_):
        if name in ("mcap", "rosbags"):
            pytest.skip(f"{name} is not installed", allow_module_level=True)


sys.meta_path.append(SkipWithoutBagLibraries)

# A test gets the marker if it uses one of the fixtures, or names one as a parameter.
MARKED_FIXTURES = {"ros": {"ros_context"}, "slow": {"data_model", "trunk_model"}}


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        used = {*item.fixturenames, *(name for name in parameters if isinstance(name, str))}
        for marker, fixtures in MARKED_FIXTURES.items():
            if fixtures & used:
                item.add_marker(marker)


@pytest.fixture(scope="session")
def arm():
    return load_arm()


@pytest.fixture(scope="session")
def model():
    return load_model()


@pytest.fixture(scope="session")
def run(arm):
    """Six seconds of the simulated reference arm, with ten markers."""
    times = np.arange(601) / 100
    tensions = smooth_tensions(times, seed=1)
    return Episode.from_rows(
        times, tensions, simulate(arm, times, tensions, arm.even_arc_lengths(10))
    )


@pytest.fixture(scope="session")
def fitted_once(tmp_path_factory):
    """Gives the path of a model that only the first of the parallel workers has to fit."""
    base = tmp_path_factory.getbasetemp()
    folder = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def path_of(name, episodes):
        with open(folder / f"{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (path := folder / f"{name}.npz").exists():
                save_model(fit_model(episodes), path)
        return path

    return path_of


@pytest.fixture(scope="session")
def data_model(model, fitted_once):
    """A model fitted from data alone, with four inputs, three markers and a frame of its own."""
    times = np.arange(1500) / 50
    inputs = smooth_tensions(times, seed=2, count=4)
    markers = model.with_even_markers(3).predict(times, inputs[:, :3]) + np.array([1.0, 2.0, 3.0])
    markers += np.random.default_rng(0).normal(0, 1e-4, markers.shape)
    with brief_training():
        return load_model(fitted_once("data", [Episode.from_rows(times, inputs, markers)]))


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip(f"the outside data is not at {SHARED}; SOFTBOT_DATA names its folder")
    return SHARED


@pytest.fixture(scope="session")
def trunk_model(shared, fitted_once):
    with brief_training():
        return fitted_once("trunk", read_recording(shared / "trunk/train.csv"))


@pytest.fixture
def softbot(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder, and returns its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def call(*words):
        capsys.readouterr()
        try:
            status = main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
        return (status, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def ros_context():
    rclpy = pytest.importorskip("rclpy", reason="ROS 2 is not installed")
    rclpy.init(args=[])
    yield
    rclpy.try_shutdown()


@pytest.fixture
def graph(ros_context, tmp_path):
    """A namespace in which to start real nodes and talk to them over DDS."""
    from forking import Forked
    from ros_support import Graph

    with Graph(tmp_path, Forked) as made:
        yield made
