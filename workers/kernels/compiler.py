"""Compile a kernel once per machine, whichever worker needs it first."""

from __future__ import annotations

import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, lru_cache, wraps
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
import numpy as np
import sympy
from filelock import FileLock
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from platformdirs import user_cache_path

from ... import models
from ..layout import ALIGNMENT
from .flow import Array
from .lanes import BUILDER, Index, Real, broadcast

Kernel = Callable[..., None]

RECORDING: ContextVar[list[tuple[LazyKernel, tuple]] | None] = ContextVar("calls", default=None)
"""While this holds a list, calls of kernels are noted there and not made."""


def kernel(body: Callable[..., None]) -> Callable[..., Kernel]:
    """Turn `body(*static, /, *arguments)` into a function from `static` to a compiled kernel.

    The positional-only arguments shape the code, so they must be hashable and have a `repr` that
    tells them apart. The others arrive when the kernel is called: a C-ordered array as `Array`, an
    int as `Index` and a float as `Real`. A kernel returns nothing and releases the GIL.
    """

    @wraps(body)
    @lru_cache(maxsize=256)
    def specialise(*static: Any) -> Kernel:
        return LazyKernel(body, static)

    return specialise


def cache_folder() -> Path:
    return Path(os.environ.get("SDESTUDY_CACHE") or user_cache_path("sdestudy")) / "kernels"


class LazyKernel:
    """Compiles on the first call, which shows the arguments' types."""

    _compiling = threading.Lock()

    def __init__(self, body: Callable[..., None], static: tuple[Any, ...]) -> None:
        self.body, self.static = body, static
        self._compiled: Kernel | None = None

    def __repr__(self) -> str:
        return f"{self.body.__module__}.{self.body.__name__}{self.static!r}"

    def __call__(self, *arguments: Any) -> None:
        if (recording := RECORDING.get()) is not None:
            return recording.append((self, arguments))
        if self._compiled is None:
            with self._compiling:
                self._compiled = self._compiled or self._compile(tuple(map(_type_of, arguments)))
        self._compiled(*arguments)

    def _compile(self, signature: tuple[Any, ...]) -> Kernel:
        digest = hashlib.sha256(f"{self!r}{signature}{_toolchain()}".encode()).hexdigest()[:32]
        # Numba caches only what has a source file, and keys it by that file. A stub named by the
        # digest gives each kernel and processor an index of its own.
        stub = cache_folder() / f"{self.body.__name__}_{digest}.py"
        names = ", ".join(f"a{k}" for k in range(len(signature)))
        source = f"def k{digest}({names}):\n    traced(({names},))\n"
        namespace = {"__name__": __name__, "traced": self._as_intrinsic()}
        exec(compile(source, stub, "exec"), namespace)

        def jit(*, cache: bool) -> Any:
            options: dict[str, Any] = {"nogil": True, "no_cfunc_wrapper": True, "cache": cache}
            return numba.njit(signature, **options)(namespace[f"k{digest}"])

        try:
            stub.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(stub.with_suffix(".lock"), timeout=300):
                if not stub.exists():
                    stub.write_text(source)
                return jit(cache=True)
        except Exception:
            # A read-only, full or damaged cache costs time only. Any other error recurs below.
            with suppress(OSError):
                for entry in stub.parent.rglob(f"{stub.stem}.*.nb?"):
                    entry.unlink()
            return jit(cache=False)

    def _as_intrinsic(self) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            # Otherwise every register that is spilled straddles two cache lines.
            builder.function.attributes.alignstack = ALIGNMENT
            builder.function.attributes.add("noinline")
            token = BUILDER.set(builder)
            try:
                pairs = zip(
                    signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True
                )
                self.body(*self.static, *(_wrap(context, builder, *pair) for pair in pairs))
            finally:
                BUILDER.reset(token)
            return context.get_dummy_value()

        return intrinsic(lambda _context, arguments: (types.void(arguments), generate))


def _type_of(argument: Any) -> Any:
    if isinstance(argument, np.ndarray):
        return types.Array(numba.from_dtype(argument.dtype), argument.ndim, "C")
    return types.float64 if isinstance(argument, float) else types.int64


def _wrap(context: Any, builder: Any, kind: Any, value: Any) -> Array | Index | Real:
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        return Array(array.data, [Index(n) for n in cgutils.unpack_tuple(builder, array.shape)])
    return Real(broadcast(value)) if kind == types.float64 else Index(value)


@cache
def _toolchain() -> str:
    """Everything besides a kernel's own arguments that decides its machine code."""
    folders = (Path(__file__).parents[1], Path(str(models.__file__)).parent)
    sources = b"".join(p.read_bytes() for folder in folders for p in sorted(folder.rglob("*.py")))
    processor = llvmlite.binding.get_host_cpu_name(), llvmlite.binding.get_host_cpu_features()
    versions = numba.__version__, sympy.__version__
    return repr(
        (hashlib.sha256(sources).hexdigest(), processor[0], processor[1].flatten(), versions)
    )
