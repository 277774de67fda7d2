"""The fingerprint of an LF: a digest of its code, and of all the user's code, values and files that it reaches.

A module's names count by the statements that define them. Their values would differ between machines, as paths do, or
over time, as caches do. Only what has no statement, such as a closure or a notebook's variable, counts by its value.
Stored models hold these digests, so the text that is digested here is a file format.
"""

import ast
import hashlib
import inspect
import re
import sys
from collections.abc import Iterable
from datetime import date, time, timedelta
from enum import Enum
from functools import cache, partial
from itertools import product
from numbers import Number
from pathlib import Path, PurePath
from types import FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from fs_distributed._api.functions import source
from fs_distributed._api.functions.project import MAX_BYTES
from fs_distributed._api.functions.source import Dotted
from fs_distributed._core.votes.tables import is_from

_MAX_ITEMS = 200_000
_DECLARING = "fs_distributed", "snorkel"
_NO_BEARING = re.compile(r"name|column|token|version|fingerprint|.*cache|.*memoize.*")
"""Attributes of our declarations and of Snorkel's that change no vote."""


class Fingerprint(NamedTuple):
    digest: str | None
    """None if some source is not at hand."""
    packages: frozenset[str]
    """Those that it imports only once it runs."""


def fingerprint(lf: object, module: str) -> Fingerprint:
    """`module` is the one that declares it, whose package is the user's even if it is installed."""
    walk = _Walk(module.partition(".")[0])
    try:
        text = walk.value(lf) + walk.files()
    except OSError, SyntaxError, ValueError, RecursionError:
        return Fingerprint(None, frozenset())
    return Fingerprint(hashlib.sha256(text.encode()).hexdigest()[:12], frozenset(walk.packages))


class _Walk:
    def __init__(self, package: str) -> None:
        self._package, self._seen, self._open = package, set[object](), set[int]()
        self._folders, self._paths, self.packages = set[Path](), set[str](), set[str]()
        self._tree = cache(lambda file: source.parse(file.read_bytes()))

    def _is_users(self, module: str | None) -> bool:
        top, file = (module or "").partition(".")[0], getattr(sys.modules.get(module or ""), "__file__", None)
        if top in _DECLARING or top in sys.stdlib_module_names:
            return False
        return top == self._package or not file or not source.is_library(file)

    def value(self, value: Any) -> str:
        if id(value) in self._open:
            return "itself"
        self._open.add(id(value))
        try:
            return self._value(value)
        finally:
            self._open.remove(id(value))

    def _value(self, value: Any) -> str:
        match value:
            case Enum():
                return self.value(value.value)
            case np.generic():
                return self.value(value.item())
            case np.ndarray() if not value.dtype.hasobject:
                return f"{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
            case np.ndarray():
                return self.value(value.tolist())
            case list() | tuple() | set() | frozenset() | dict() if len(value) > _MAX_ITEMS:
                return f"{len(value)} items"
            case _ if is_from(value, "pandas", "DataFrame") or is_from(value, "pandas", "Series"):
                return self.value(value.to_dict() if value.size <= _MAX_ITEMS else value.shape)
            case PurePath():  # Where the project lies is no part of its code.
                return self.value(value.name * bool(value.suffix))
            case str() if source.is_file_name(value):
                self._paths.add(value := PurePath(value).name if value.startswith("/") else value)
                return ascii(value)
            case None | str() | bytes() | Number() | range() | date() | time() | timedelta():
                return ascii(value)
            case re.Pattern():
                return ascii((value.pattern, value.flags))
            case list() | tuple():
                return f"[{','.join(map(self.value, value))}]"
            case set() | frozenset():
                return f"{{{','.join(sorted(map(self.value, value)))}}}"
            case dict() | MappingProxyType():
                return f"{{{','.join(sorted(map(self.value, value.items())))}}}"
            case partial():
                return self.value([value.func, value.args, value.keywords])
            case property():
                return self.value(value.fget)
            case MethodType():
                return self.value(value.__self__ if value.__name__ == "__call__" else [value.__func__, value.__self__])
            case ModuleType():
                return self._module(None, tuple(value.__name__.split(".")), ())
            case FunctionType() if self._is_users(value.__globals__.get("__name__")):
                return self._function(value)
            case type() if self._is_users(value.__module__):
                return self.value([value.__bases__, dict(filter(_is_written, vars(value).items()))])
            case _ if inspect.getattr_static(value, "__wrapped__", None) and not isinstance(value, type):
                return self.value(value.__wrapped__)
            case _ if isinstance(value, type) or inspect.isroutine(value):
                return f"{getattr(value, '__name__', '')} of {self.value(getattr(value, '__self__', None))}"
        return self._instance(value)

    def _instance(self, value: Any) -> str:
        """A library's object counts by its type alone, because its insides change with the library."""
        kind, state = type(value), getattr(value, "__dict__", {})
        if kind.__module__.partition(".")[0] in _DECLARING:
            return self.value({name: one for name, one in state.items() if one and not _NO_BEARING.fullmatch(name)})
        if self._is_users(kind.__module__):
            return self.value([kind, state, [getattr(value, slot, None) for slot in getattr(kind, "__slots__", ())]])
        return kind.__name__

    def _function(self, function: FunctionType) -> str:
        code = function.__code__
        if (node := source.function_node(source.parse("".join(inspect.findsource(code)[0])), code)) is None:
            raise OSError("The file has changed since it was imported.")
        file = Path(code.co_filename) if "__file__" in function.__globals__ else None
        closure = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        parts = [source.canonical([node.args, node.body]), self.value([function.__defaults__, function.__kwdefaults__])]
        for dotted in source.read_in_body(node):
            if dotted[0] in closure:
                parts.append(self.value(closure[dotted[0]].cell_contents))
            elif file and (defined := self._global(file, dotted)) is not None:
                parts.append(defined)
            elif not dotted[0].startswith("__"):
                parts.append(self.value(function.__globals__.get(dotted[0])))
        self._note_packages(node)
        return "".join(parts) + self._within(file, source.body_of(node))

    def _note_packages(self, node: ast.AST) -> None:
        """An import under `if` or `try` may never be needed."""
        if isinstance(node, ast.FunctionDef):
            self.packages.update(package for statement in node.body for package in source.imported(statement))

    def _within(self, file: Path | None, nodes: Iterable[ast.AST]) -> str:
        """Notes the paths in this code, and gives the modules that it imports."""
        self._folders.update([file.parent] if file else [])
        parts = []
        for node in nodes:
            self._paths |= source.paths(node)
            for one in ast.walk(node):
                if isinstance(one, ast.Import | ast.ImportFrom):
                    parts += [self._import(file, one, alias, ()) for alias in one.names]
        return "".join(parts)

    def _global(self, file: Path, dotted: Dotted) -> str | None:
        """None if the module does not define it."""
        defined, parts = source.definitions(self._tree(file)), []
        if not (statements := defined.get(dotted[0]) or defined.get("*")):
            return None
        if (file, dotted) in self._seen:
            return ""
        self._seen.add((file, dotted))
        for statement in statements:
            if isinstance(statement, ast.Import | ast.ImportFrom):
                for alias in statement.names:
                    if source.bound_name(alias) in (dotted[0], "*"):
                        parts.append(self._import(file, statement, alias, dotted[alias.name != "*" :]))
            else:
                self._note_packages(statement)
                parts.append(self._statement(file, statement))
        return "".join(parts)

    def _statement(self, file: Path, statement: ast.stmt) -> str:
        if statement in self._seen:
            return ""
        self._seen.add(statement)
        read = [self._global(file, dotted) or "" for dotted in source.names(statement)[0]]
        return source.canonical(statement) + "".join(read) + self._within(file, [statement])

    def _import(self, file: Path | None, statement: ast.Import | ast.ImportFrom, alias: ast.alias, rest: Dotted) -> str:
        if isinstance(statement, ast.Import):
            return self._module(None, tuple(alias.name.split("."))[: None if alias.asname or not rest else 1], rest)
        within = file.parents[statement.level - 1] if file and statement.level else None
        own = [*(statement.module or "").split("."), alias.name]
        return self._module(within, tuple(part for part in own if part not in ("", "*")), rest)

    def _module(self, within: Path | None, name: Dotted, rest: Dotted) -> str:
        """What `name` and then `rest` lead to, in the user's modules. A library's counts by its name."""
        whole = (*name, *rest)
        for n_parts in range(len(whole), -1 if within else 0, -1):
            if file := self._find(within, whole[:n_parts]):
                if whole[n_parts:]:
                    return self._global(file, whole[n_parts:]) or ""
                return "".join(self._statement(file, one) for one in self._tree(file).body)
        return ".".join(name)

    def _find(self, within: Path | None, name: Dotted) -> Path | None:
        if within:
            folders = [within]
        elif not self._is_users(name[0]):
            return None
        elif file := getattr(sys.modules.get(".".join(name)), "__file__", None):
            return Path(file) if file.endswith(".py") else None
        else:
            folders = [Path(entry) for entry in sys.path if name[0] == self._package or not source.is_library(entry)]
        places = (folder.joinpath(*name) for folder in folders)
        return next((file for at in places for file in (at / "__init__.py", Path(f"{at}.py")) if file.is_file()), None)

    def files(self) -> str:
        """Those that the code names, beside it or in a named folder. Of a folder in which it names none, all."""
        paths = {path for path in self._paths if not path.startswith((".", "/")) and not path.endswith(".py")}
        names, found = {path for path in paths if source.is_file_name(path.replace("*", "x"))}, set[Path]()
        for beside, part in product(self._folders, {"", *paths} - names):
            if (folder := beside / part).is_dir():
                found.update(
                    [file for name in names for file in folder.glob(name)] or (folder.rglob("*") if part else ())
                )
        kept = (file for file in found if file.is_file() and file.suffix != ".pyc" and not file.name.startswith("."))
        return "".join(sorted({ascii((file.name, _digest_of(file))) for file in kept}))


def _digest_of(file: Path) -> str:
    """Git may change the ends of lines. A very large file counts by its size."""
    size = file.stat().st_size
    content = file.read_bytes().replace(b"\r\n", b"\n") if size <= MAX_BYTES else b"%d" % size
    return hashlib.sha256(content).hexdigest()


def _is_written(member: tuple[str, object]) -> bool:
    """Not what `dataclass` or Python itself put into a class."""
    name, value = member
    if isinstance(value, FunctionType):
        return inspect.unwrap(value).__code__.co_filename != "<string>" and not re.search("annotate|replace", name)
    return not name.startswith(("__", "_abc"))
