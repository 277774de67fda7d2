"""A file of LFs with what it needs from beside it: the modules that it imports, and the files that its code names."""

import ast
import hashlib
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, cached_property
from importlib import invalidate_caches
from importlib.machinery import PathFinder
from itertools import product
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from fs_distributed._api.functions import source
from fs_distributed._core.errors import StorageError
from fs_distributed._core.files import Location

MAX_BYTES = 1 << 25

_importing = threading.RLock()
_copies: dict[str, TemporaryDirectory[str]] = {}
_on_path: set[str] = set()
_imported_from: dict[str, tuple[str, str]] = {}
"""For each top-level module, the digest and the folder of the project that it belongs to in this process."""


@dataclass(frozen=True)
class Project:
    folder: str
    """Where it was read."""
    main: str
    files: Mapping[str, bytes]
    modules: tuple[str, ...]
    too_large: tuple[str, ...] = ()

    @staticmethod
    def around(file: Location) -> Project:
        root, files, modules, named = file.parent, {file.name: file.read()}, list[str](), dict[str, int]()
        waiting = [file.name]

        @cache
        def beside(folder: str) -> set[str]:
            with suppress(StorageError):  # A web server lists nothing.
                return {place.name for place in (root / folder if folder else root).children()}
            return set()

        while waiting:
            with suppress(SyntaxError):  # Importing it will say more.
                tree = source.parse(files[name := waiting.pop()])
                for module in {one for node in ast.walk(tree) for one in source.imported(node)}.difference(modules):
                    if {module, f"{module}.py"} & beside("") and (found := _sources(root, module)):
                        modules.append(module)
                        files |= {one: (root / one).read() for one in found}
                        waiting += found
                for folder, path in product({"", name.rpartition("/")[0]}, source.paths(tree)):
                    if any(fnmatchcase(one, path.partition("/")[0]) for one in beside(folder)):
                        named |= _sizes(root, root / folder / path)
        too_large, room = [], MAX_BYTES
        for name in sorted(named.keys() - files.keys(), key=lambda name: (named[name], name)):
            if (room := room - named[name]) < 0:
                too_large.append(name)
            else:
                files[name] = (root / name).read()
        return Project(str(root), file.name, files, tuple(sorted(modules)), tuple(too_large))

    @cached_property
    def _digest(self) -> str:
        digests = sorted((name, hashlib.sha256(content).hexdigest()) for name, content in self.files.items())
        return hashlib.sha256(repr(digests).encode()).hexdigest()

    def is_in_place(self) -> bool:
        """Whether this machine has the same files in the same folder."""
        with suppress(OSError):
            return all(Path(self.folder, name).read_bytes() == content for name, content in self.files.items())
        return False

    def _copy(self) -> str:
        if self._digest not in _copies:
            copy = TemporaryDirectory(prefix="fs-functions-")
            for name, content in self.files.items():
                (file := Path(copy.name, name)).parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content)
            _copies[self._digest] = copy
        return _copies[self._digest].name

    @contextmanager
    def importable(self) -> Iterator[str]:
        """Its folder on this machine."""
        with _importing:
            folder = self.folder if self.is_in_place() else self._copy()
            for module in self.modules:
                if _imported_from.get(module) != (self._digest, folder):
                    _forget(module)
                    _imported_from[module] = self._digest, folder
            if folder not in sys.path:
                sys.path.append(folder)  # For imports inside functions.
                _on_path.add(folder)
            sys.path.insert(0, folder)
            # Python would trust its bytecode after an edit of the same length within the same second.
            writes_none, sys.dont_write_bytecode = sys.dont_write_bytecode, True
            invalidate_caches()
            try:
                yield folder
            finally:
                sys.dont_write_bytecode = writes_none
                sys.path.remove(folder)


def _forget(module: str) -> None:
    """A worker outlives a job, and may hold this module of another project, or as it was before an edit."""
    for name in [name for name in sys.modules.copy() if name.partition(".")[0] == module]:
        del sys.modules[name]
    if (folder := _imported_from.get(module, ("", ""))[1]) in _on_path.intersection(sys.path):
        _on_path.remove(folder)
        sys.path.remove(folder)


def _sources(root: Location, module: str) -> list[str]:
    """None of a module that is also installed, which then wins."""
    if module == "fs_distributed" or PathFinder.find_spec(module, list(filter(source.is_library, sys.path))):
        return []
    if (root / f"{module}.py").exists():
        return [f"{module}.py"]
    return [name for name in _sizes(root, root / module) if name.endswith(".py")]


def _sizes(root: Location, pattern: Location) -> dict[str, int]:
    """Of the files at or below what matches, by their paths from the root. Hidden ones hold secrets, and stay."""
    sizes = {}
    for place in pattern.matches():
        below = place.files() if place.is_folder() else {"": place.info() or {}}
        for name, info in below.items():
            path = PurePosixPath(place.path, name).relative_to(root.path)
            if not any(part.startswith((".", "__pycache__")) for part in path.parts):
                sizes[str(path)] = info.get("size", 0)
    return sizes
