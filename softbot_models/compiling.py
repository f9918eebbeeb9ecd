"""Compiling inner loops with numba, and keeping the result between runs.

Without numba the package still imports, and the first call of a loop says what to install.
"""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

from softbot_models import common  # not its names, which would put it into each loop's digest

try:
    numba: Any = common.require_numba()
except common.MissingNumba:
    numba = None

_Function = TypeVar("_Function", bound=Callable[..., Any])
# NaN and infinity keep their meaning. Kernels allocate nothing, so they count no references.
_OPTIONS = {
    "fastmath": {"contract", "reassoc", "arcp", "nsz"},
    "error_model": "numpy",
    "nogil": True,
    "_nrt": False,
    "no_cfunc_wrapper": True,
}
_PACKAGE = __name__.partition(".")[0]


def inner(function: _Function) -> _Function:
    """Compile a function that only other compiled functions call."""
    if numba is None:
        return function
    return cast(_Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def compiled(function: _Function) -> _Function:
    """Compile a function at its first call from Python, and cache it in the user's cache folder.

    numba notices a change only in the function's own file, so the folder's name is a digest of
    every module that the function can call into.
    """
    if numba is None:
        return cast(_Function, lambda *_: common.require_numba())
    configured = numba.config.CACHE_DIR
    home = configured or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    numba.config.CACHE_DIR = os.path.join(home, _PACKAGE, _digest(function.__module__))
    try:
        return cast(_Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # no folder can be written, so each run compiles
        return cast(_Function, numba.njit(**_OPTIONS)(function))
    finally:
        numba.config.CACHE_DIR = configured


def bound(
    kernel: Callable[..., Any], fixed: tuple[Any, ...], examples: tuple[Any, ...]
) -> Callable[..., Any]:
    """Return a compiled function with its first arguments fixed.

    Working out the types of a kernel's tables takes numba longer than a model's step takes. This
    skips it, so the other arguments must have exactly the types and memory order of the examples.
    """
    types = tuple(map(common.require_numba().typeof, fixed + examples))
    return partial(cast(Any, kernel).compile(types), *fixed)


@cache
def _digest(name: str) -> str:
    module = sys.modules[name]
    used = {getattr(value, "__module__", None) for value in vars(module).values()}
    ours = sorted(other for other in used - {name} if other and other.startswith(_PACKAGE))
    source = Path(str(module.__file__)).read_bytes()
    return hashlib.sha256(source + "".join(map(_digest, ours)).encode()).hexdigest()[:16]


if numba is not None:

    class _Notice(numba.core.event.Listener):
        """Explains the pause, once."""

        said = False

        def on_start(self, started: Any) -> None:
            if not self.said and started.data["dispatcher"].__module__.startswith(_PACKAGE):
                self.said = True
                print(
                    f"{_PACKAGE}: compiling inner loops. This takes up to a minute, and only once.",
                    file=sys.stderr,
                    flush=True,
                )

        def on_end(self, ended: Any) -> None:
            pass

    numba.core.event.register("numba:compile", _Notice())
