"""Follow a user's function to all of their code and data that it uses."""

from __future__ import annotations

import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np


def digest(function: Any) -> str:
    """Changes when the function, its helpers or the constants that they read change."""
    return hashlib.sha256("\n".join(map(_essence, _reachable(function, {}))).encode()).hexdigest()


def pickled_with_code(thing: Any) -> bytes:
    """Workers on other machines have neither a notebook's cells nor a file beside the study."""
    code = [p for p in _reachable(thing, {}) if isinstance(p, FunctionType | type | ModuleType)]
    own = {inspect.getmodule(part) for part in code if not _is_installed(part)}
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [m for m in own if m and m.__name__ in sys.modules and m.__name__ not in registered]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(thing)
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _is_installed(thing: Any) -> bool:
    """Whether it comes from the standard library or a package, and not from the user's files."""
    name = getattr(thing, "__name__" if inspect.ismodule(thing) else "__module__", None)
    name = name or type(thing).__module__
    path = getattr(sys.modules.get(name), "__file__", None)
    if path is None or name == "__main__":
        return name in sys.builtin_module_names
    return (
        name.startswith("sdestudy.")
        or "-packages" in path
        or path.startswith(sysconfig.get_path("stdlib"))
    )


def _references(thing: Any) -> list[Any]:
    """The objects that decide what a user's function or object does."""
    if isinstance(thing, partial):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, Mapping):
        return [
            part for item in sorted(thing.items(), key=lambda item: repr(item[0])) for part in item
        ]
    if isinstance(thing, list | tuple):
        return list(thing)
    if inspect.ismethod(thing):
        return [thing.__func__, thing.__self__]
    if (
        hasattr(thing, "__wrapped__")
        and _is_installed(type(thing))
        and not inspect.isfunction(thing)
    ):
        return [thing.__wrapped__]
    if inspect.ismodule(thing) or _is_installed(thing):
        return []
    if isinstance(thing, FunctionType):
        names = _names(thing.__code__)
        used = [thing.__globals__[name] for name in names if name in thing.__globals__]
        modules = [part for part in used if inspect.ismodule(part) and not _is_installed(part)]
        used += [vars(module)[name] for module in modules for name in names if name in vars(module)]
        cells = [cell.cell_contents for cell in thing.__closure__ or ()]
        return [thing.__defaults__, thing.__kwdefaults__, *cells, *used]
    if isinstance(thing, type):
        return [part for part in vars(thing).values() if inspect.isfunction(part)]
    return [type(thing), getattr(thing, "__dict__", None)]


def _names(code: CodeType) -> list[str]:
    inner = (name for c in code.co_consts if isinstance(c, CodeType) for name in _names(c))
    return [*code.co_names, *inner]


def _reachable(thing: Any, seen: dict[int, Any]) -> Iterator[Any]:
    if id(thing) not in seen or isinstance(thing, int | float | str):
        seen[id(thing)] = thing
        yield thing
        for part in _references(thing):
            yield from _reachable(part, seen)


def _essence(thing: Any) -> str:
    """What must stay the same for results to be alike. Comments and line numbers are not in it."""
    if isinstance(thing, FunctionType) and not _is_installed(thing):
        return _essence(thing.__code__)
    if isinstance(thing, CodeType):
        return repr((thing.co_code, thing.co_names, [_essence(c) for c in thing.co_consts]))
    if isinstance(thing, np.ndarray):
        return hashlib.sha256(thing.tobytes()).hexdigest()
    if isinstance(thing, set | frozenset):
        return repr(sorted(map(repr, thing)))
    if isinstance(thing, tuple):
        return repr([_essence(part) for part in thing])
    if isinstance(thing, int | float | complex | str | bytes | np.generic | None):
        return repr(thing)
    return getattr(thing, "__name__", type(thing).__name__)
