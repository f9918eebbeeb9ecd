"""Compiling inner loops with numba, and keeping the result between runs.

Without numba the package still imports, and the first call of a loop says what to install.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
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
_Result = TypeVar("_Result")
_STEPS_PER_THREAD = 400  # fewer do not repay its start
_POINTED_TO: list[Any] = []  # keeps their machine code alive


def inner(function: _Function) -> _Function:
    """Compile a function into the compiled functions that call it, which spares passing tables."""
    return _private(function, forceinline=True)


def outlined(function: _Function) -> _Function:
    """Do as ``inner`` for a function that runs so long that a call costs nothing beside it."""
    return _private(function)


def inlined(function: _Function) -> _Function:
    """Do as ``inner`` for a function that returns a view, which numba allows only inline."""
    return _private(function, inline="always")


def compiled(function: _Function) -> _Function:
    """Compile a function at its first call from Python, and cache it in the user's cache folder.

    numba notices a change only in the function's own file, so the folder's name is a digest of
    every module that the function can call into.
    """
    if numba is None:
        return cast(_Function, lambda *_: common.require_numba())
    kernel = _cached(partial(numba.njit, **_OPTIONS), function)
    kernel.compile = partial(_in_turn, function, kernel.compile)
    return cast(_Function, kernel)


def bound(
    kernel: Callable[..., Any], fixed: tuple[Any, ...], examples: tuple[Any, ...]
) -> Callable[..., Any]:
    """Return a compiled function with its first arguments fixed.

    Working out the types of a kernel's tables takes numba longer than a model's step takes. This
    skips it, so the other arguments must have exactly the types and memory order of the examples.
    """
    types = tuple(map(common.require_numba().typeof, fixed + examples))
    return partial(cast(Any, kernel).compile(types), *fixed)


def address(function: Callable[..., bool], examples: tuple[Any, ...]) -> int:
    """Compile a function for arguments like these, and return its address in this process."""
    signature = common.require_numba().boolean(*map(numba.typeof, examples))
    options = {name: _OPTIONS[name] for name in ("fastmath", "error_model", "_nrt")}
    compiler = partial(numba.cfunc, signature, **options)
    _POINTED_TO.append(_in_turn(function, _cached, compiler, function))
    return int(_POINTED_TO[-1].address)


def _call(context: Any, pointer: Any, arguments: Any) -> Any:
    """In compiled code, ``call(pointer, arguments)`` runs the function at an ``address``."""

    def generate(target: Any, builder: Any, signature: Any, given: Any) -> Any:
        values = numba.core.cgutils.unpack_tuple(builder, given[1])
        ir = numba.core.cgutils.ir
        kind = ir.FunctionType(target.get_value_type(numba.boolean), [v.type for v in values])
        return builder.call(builder.inttoptr(given[0], kind.as_pointer()), values)

    return numba.boolean(pointer, arguments), generate


call: Callable[[int, tuple[Any, ...]], bool] = numba and numba.core.extending.intrinsic(_call)


def on_all_cores(work: Callable[[int, slice], _Result], count: int, cost: float) -> list[_Result]:
    """Return ``work(thread, rows)`` for parts of ``count`` rows, each of so many model steps.

    Compiled functions release the interpreter's lock, so the parts run at the same time.
    """
    useful = min(count, int(count * cost) // _STEPS_PER_THREAD)
    if useful <= 1:
        return [work(0, slice(0, count))]
    threads = min(useful, len(os.sched_getaffinity(0)))
    parts = [slice(count * k // threads, count * (k + 1) // threads) for k in range(threads)]
    with ThreadPoolExecutor(threads) as pool:
        others = pool.map(work, range(1, threads), parts[1:])
        return [work(0, parts[0]), *others]


def _private(function: _Function, **options: object) -> _Function:
    if numba is None:
        return function
    return cast(_Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS, **options)(function))


def _cached(compiler: Callable[..., Any], function: Callable[..., Any]) -> Any:
    configured = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_folder(function))
    try:
        return compiler(cache=True)(function)
    except RuntimeError:  # no folder can be written, so each run compiles
        return compiler()(function)
    finally:
        numba.config.CACHE_DIR = configured


def _in_turn(function: Callable[..., Any], compiler: Callable[..., Any], *arguments: Any) -> Any:
    """Compile in one process at a time, so that nodes which start together share the result."""
    with numba.core.compiler_lock.global_compiler_lock, ExitStack() as held:
        with suppress(OSError):  # without a cache folder there is nothing to share
            folder = _folder(function)
            folder.mkdir(parents=True, exist_ok=True)
            lock = held.enter_context(open(folder / f"{function.__name__}.lock", "w"))
            fcntl.flock(lock, fcntl.LOCK_EX)
        return compiler(*arguments)


@cache
def _folder(function: Callable[..., Any]) -> Path:
    home = numba.config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME")
    return Path(home or os.path.expanduser("~/.cache"), _PACKAGE, _digest(function.__module__))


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
                    f"{_PACKAGE}: compiling inner loops. This takes a minute or two, only once.",
                    file=sys.stderr,
                    flush=True,
                )

        def on_end(self, ended: Any) -> None:
            pass

    numba.core.event.register("numba:compile", _Notice())
