"""Notices, in a few microseconds, that something which a trace may have read has changed."""

from collections.abc import Iterable, Mapping
from itertools import chain
from operator import attrgetter, is_
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from torch import Tensor, nn

from rootward.engine.cell import Traces

_TYPE = attrgetter("dtype", "device", "shape")  # `cell.to(...)` changes these and keeps the objects
_END = (object(),)  # makes a longer or shorter snapshot differ
_IGNORED = ("_state_dict_", "_load_state_dict_", "_non_persistent", "_forward_hooks_", "_forward_pre_hooks_")
_OPAQUE = Tensor, Traces, type, ModuleType, FunctionType, MethodType
_MOST_ITEMS = 64  # a larger container that is not PyTorch's own is watched only as a whole


class Guard:
    """A snapshot of the attributes of a cell, of its modules and of the plain objects that they hold."""

    def __init__(self, cell: nn.Module) -> None:
        self._owner = vars(cell)
        self._watched: list[Iterable[Any]] = []
        self._empty: list[Any] = []  # most are a module's hooks, and quicker to check this way
        self._named: list[tuple[Mapping[str, Any], str, Any]] = []
        self._closures: list[tuple[Any, Any]] = []
        self._classes: set[type] = set()
        self._tensors: list[Tensor] = []
        self._types: list[Any] = []
        self._functions: list[Any] = []
        self._seen: set[int] = set()
        self._watch(cell)
        self._snapshot = [*chain(*self._watched), *_END]

    def _watch(self, root: Any) -> None:
        pending = [(root, 0)]
        for item, depth in pending:
            if isinstance(item, FunctionType | MethodType):
                self._functions.append(item)
            if id(item) in self._seen or isinstance(item, _OPAQUE):
                continue
            self._seen.add(id(item))
            if isinstance(item, nn.Module):
                self._classes.update(type(item).__mro__)
                self._watched.append(vars(item).values())
                pending += [
                    (x, -1 if name[0] == "_" else 0) for name, x in vars(item).items() if not name.startswith(_IGNORED)
                ]
            elif depth < 2:
                inside = getattr(item, "__dict__", None) or item
                if isinstance(inside, dict | list | set) and (depth < 0 or len(inside) <= _MOST_ITEMS):
                    values = inside.values() if isinstance(inside, dict) else inside
                    if values:
                        self._watched.append(values)
                    else:
                        self._empty.append(inside)
                    pending += [(value, depth + 1) for value in values]

    def extend(self, code: Mapping[CodeType, dict[str, Any]], tensors: list[Tensor]) -> None:
        """Add the globals, class attributes and closure variables that `code` mentions, and the types of `tensors`."""
        self._tensors, self._types = tensors, list(map(_TYPE, tensors))
        names = {name for function in code for name in function.co_names}
        tables: list[Mapping[str, Any]] = [*{id(table): table for table in code.values()}.values()]
        tables += [vars(kind) for kind in self._classes if not kind.__module__.startswith(("torch.", "builtins"))]
        for table in tables:
            for name in names.intersection(table):
                if not isinstance(table[name], ModuleType):
                    self._named.append((table, name, table[name]))
                    self._watch(table[name])
            self._functions += [function for function in table.values() if isinstance(function, FunctionType)]
        ran = [function for function in self._functions if getattr(function, "__code__", None) in code]
        self._closures = [(each, each.cell_contents) for function in ran for each in function.__closure__ or ()]
        for _, contents in self._closures:
            self._watch(contents)
        self._snapshot = [*chain(*self._watched), *_END]

    def holds(self, cell: nn.Module) -> bool:
        if cell.__dict__ is not self._owner or not all(map(is_, chain(*self._watched, _END), self._snapshot)):
            return False
        if any(self._empty) or list(map(_TYPE, self._tensors)) != self._types:
            return False
        for table, name, value in self._named:
            if table.get(name) is not value:
                return False
        return not self._closures or all(each.cell_contents is contents for each, contents in self._closures)
