"""Builds a wheel by running CMakeLists.txt against the rclpy wheels. colcon ignores this file."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.install import install

SOURCE = Path(__file__).resolve().parent
INTERFACES = ("action", "msg", "srv")
FOLDERS = (*INTERFACES, "cmake", "config", "examples", "launch", "resource", "softbot_models")


def ros_prefix() -> Path:
    """Return the prefix that the ROS wheels went to; pip's isolated builds have their own."""
    spec = importlib.util.find_spec("ament_package")
    if spec and spec.origin:
        for folder in Path(spec.origin).parents:
            if (folder / "share" / "ament_cmake").is_dir():
                return folder
    raise SystemExit("The ROS build wheels are missing: see [build-system] in pyproject.toml.")


def copy_source(target: Path) -> Path:
    """Copy what the build reads. CMake refuses a virtual environment inside its source folder."""
    shutil.rmtree(target, ignore_errors=True)
    for name in FOLDERS:
        shutil.copytree(SOURCE / name, target / name)
    for name in ("CMakeLists.txt", "package.xml"):
        shutil.copy2(SOURCE / name, target)
    return target


def build_into(staging: Path, source: Path, build: Path) -> None:
    """Run the CMake build and install it under ``staging``."""
    prefix = str(ros_prefix())
    environment = {
        **os.environ,
        "AMENT_PREFIX_PATH": prefix,
        "CMAKE_PREFIX_PATH": prefix,
        "LD_LIBRARY_PATH": f"{prefix}/lib",
        # Spares each generator the wheels' re-execution of Python.
        "_ROS_WHEELS_BOOTSTRAP_COMPLETE": "1",
    }
    options = [
        f"-DCMAKE_INSTALL_PREFIX={staging}",
        f"-DPython3_EXECUTABLE={sys.executable}",
        "-DCMAKE_BUILD_TYPE=Release",
        "-DCMAKE_INSTALL_MESSAGE=NEVER",
        "-DBUILD_TESTING=OFF",
        "-DSOFTBOT_WHEEL=ON",
        "-DPYTHON_INSTALL_DIR=python",
    ]
    for arguments in (
        ["-S", str(source), "-B", str(build), "-Wno-dev", *options],
        ["--build", str(build), "--parallel", str(os.cpu_count() or 1)],
        ["--install", str(build), "--strip"],
    ):
        subprocess.run(["cmake", *arguments], check=True, env=environment)


class InstallFromCMake(install):
    """Fills the wheel with what CMake installs. SOFTBOT_BUILD_DIR keeps the build for next time."""

    def run(self) -> None:
        super().run()
        with tempfile.TemporaryDirectory() as scratch:
            work = Path(os.environ.get("SOFTBOT_BUILD_DIR", scratch)).resolve()
            staging = work / "staging"
            shutil.rmtree(staging, ignore_errors=True)
            build_into(staging, copy_source(work / "source"), work / "cmake")
            skip = shutil.ignore_patterns("__pycache__")
            for name in ("softbot_models", "tf2_msgs"):
                package = Path(self.install_lib) / name
                shutil.copytree(staging / "python" / name, package, ignore=skip)
            for name in ("include", "lib", "share"):
                shutil.copytree(staging / name, Path(self.install_data) / name, ignore=skip)


class NativeDistribution(Distribution):
    """Tags the wheel for this Python and platform: the message types are compiled."""

    def has_ext_modules(self) -> bool:
        return True


setup(cmdclass={"install": InstallFromCMake}, distclass=NativeDistribution, packages=[])
