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


class InputError(ValueError):
    """Input that cannot be used. The message names the cause and is fit to show to a user."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """Return the error for a name that does not exist, with the nearest one that does."""
    names = list(known)
    nearest = difflib.get_close_matches(str(name), names, n=1)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return InputError(f"unknown {kind} '{name}'.{hint} Known: {', '.join(names)}")


def require(module: str, purpose: str) -> ModuleType:
    """Import a library that only some commands need, or say what to install."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        wanted = "'rosbags>=0.11,<0.12' zstandard" if package == "rosbags" else package
        advice = f"Run: {sys.executable} -m pip install {wanted}"
        if sys.prefix == sys.base_prefix:  # pip may refuse to install into the system's Python
            advice = (
                "Install it in a virtual environment, and build the workspace with that:\n"
                f"  {sys.executable} -m venv --system-site-packages ~/softbot_venv\n"
                f"  ~/softbot_venv/bin/python3 -m pip install {wanted}\n"
                "  colcon build --packages-select softbot_models"
                " --cmake-args -DPython3_EXECUTABLE=$HOME/softbot_venv/bin/python3"
            )
        raise InputError(f"{purpose} needs {package} ({error}). {advice}") from None
