"""What every layer shares: the array type, the error for bad input, optional imports."""

from __future__ import annotations

import difflib
import importlib
import sys
from collections.abc import Iterable
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    Array = np.ndarray[Any, Any]
else:
    Array = np.ndarray  # numpy 1.21 cannot subscript it

# What Ubuntu 24.04 lacks. numba fails to import beside the older `coverage` that it has.
_FROM_PIP = "numba 'coverage>=7.6.1' 'rosbags>=0.11,<0.12' zstandard"


class InputError(ValueError):
    """Input that cannot be used. The message names the cause and is fit to show to a user."""


class MissingNumba(ImportError):
    """Says what to install. It is no ``InputError``, which a search would take for a bad try."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """Return the error for a name that does not exist, with the nearest one that does."""
    names = list(known)
    nearest = difflib.get_close_matches(str(name), names, n=1)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return InputError(f"unknown {kind} '{name}'.{hint} Known: {', '.join(names)}")


def require(module: str, purpose: str, error: type[Exception] = InputError) -> ModuleType:
    """Import a library that rosdep may not have installed, or raise ``error`` with what to do."""
    try:
        return importlib.import_module(module)
    except (ImportError, AttributeError) as cause:  # the latter beside too old a dependency
        package = module.partition(".")[0]
        wanted = _FROM_PIP if package in ("numba", "rosbags") else package
        advice = f"Run: {sys.executable} -m pip install {wanted}"
        if sys.prefix == sys.base_prefix:  # pip may refuse to install into the system's Python
            advice = (
                "Install it in a virtual environment, and build the workspace with that:\n"
                f"  {sys.executable} -m venv --system-site-packages ~/softbot_venv\n"
                f"  ~/softbot_venv/bin/python3 -m pip install {wanted}\n"
                "  colcon build --packages-select softbot_models"
                " --cmake-args -DPython3_EXECUTABLE=$HOME/softbot_venv/bin/python3"
            )
        raise error(f"{purpose} needs {package} ({cause}). {advice}") from None


def require_numba() -> ModuleType:
    """Import numba, or raise ``MissingNumba`` with what to install."""
    return require("numba", "computing the arm's motion", MissingNumba)
