"""What Python source says: the names that it reads and defines, and the modules and files that it asks for."""

import ast
import re
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from types import CodeType

type Dotted = tuple[str, ...]
type Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda
_COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp
_NO_BEHAVIOR = {"annotation", "returns", "type_comment", "type_params", "kind", "ctx", "is_lazy"}
_PATH_CALLS = {"open", "Path", "join", "joinpath", "with_name", "glob", "listdir"}
_FILE_NAME = re.compile(r"[\w ./-]{1,200}\.\w{1,20}")


@lru_cache(64)
def parse(text: str | bytes) -> ast.Module:
    return ast.parse(text)


def is_library(path: str) -> bool:
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)
    return is_installed or path.startswith(sysconfig.get_path("stdlib"))


def canonical(node: object) -> str:
    """Without docstrings, annotations and empty fields. `ast.dump` differs between releases of Python."""
    if isinstance(node, list):
        kept = [one for one in node if not (isinstance(one, ast.Expr) and isinstance(one.value, ast.Constant))]
        return f"[{','.join(map(canonical, kept))}]"
    if isinstance(node, ast.Constant) or not isinstance(node, ast.AST):
        return ascii(getattr(node, "value", node))
    fields = sorted((name, value) for name, value in ast.iter_fields(node) if value and name not in _NO_BEHAVIOR)
    return f"{type(node).__name__}({','.join(f'{name}={canonical(value)}' for name, value in fields)})"


def function_node(tree: ast.Module, code: CodeType) -> Function | None:
    """A line may hold several lambdas, so the columns of its instructions decide."""
    starts = [(line or 0, start or 0) for line, _, start, end in code.co_positions() if start != end]

    def is_it(node: Function) -> bool:
        if not isinstance(node, ast.Lambda):
            return node.name == code.co_name
        first, last = (node.body.lineno, node.body.col_offset), (node.body.end_lineno, node.body.end_col_offset)
        return code.co_name == "<lambda>" and all(first <= start < last for start in starts)

    return next(filter(is_it, reversed(_functions_by_line(tree)[code.co_firstlineno])), None)


@lru_cache(64)
def _functions_by_line(tree: ast.Module) -> dict[int, list[Function]]:
    found = defaultdict(list)
    for node in ast.walk(tree):
        if isinstance(node, _FUNCTIONS):
            found[[*getattr(node, "decorator_list", ()), node][0].lineno].append(node)
    return found


def bound_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def body_of(function: Function) -> list[ast.AST]:
    return [*function.body] if isinstance(function.body, list) else [function.body]


def read_in_body(function: Function) -> list[Dotted]:
    read, bound = _joined(body_of(function))
    bound |= {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
    bound -= {name for node in ast.walk(function) if isinstance(node, ast.Global) for name in node.names}
    return [dotted for dotted in read if dotted[0] not in bound]


def names(node: ast.AST) -> tuple[list[Dotted], set[str]]:
    """What it reads from the scope that it stands in, each with the attributes taken of it; and what it binds there."""
    match node:
        case ast.Name(name, ast.Load()):
            return [(name,)], set()
        case ast.Name(name):
            return [], {name}
        case ast.alias():
            return [], {bound_name(node)}
        case ast.Attribute(ast.Name() | ast.Attribute()) if re.fullmatch(r"[^\W\d][\w.]*", text := ast.unparse(node)):
            return [tuple(text.split("."))], set()
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda():
            outside = _joined([*getattr(node, "decorator_list", ()), node.args])[0]
            return outside + read_in_body(node), {getattr(node, "name", "")}
    parts = [value for name, value in sorted(ast.iter_fields(node)) if name not in _NO_BEHAVIOR]
    read, bound = _joined(one for part in parts for one in (part if isinstance(part, list) else [part]))
    if isinstance(node, _COMPREHENSIONS):
        return [dotted for dotted in read if dotted[0] not in bound] + names(node.generators[0].iter)[0], set()
    return read, {node.name} if isinstance(node, ast.ClassDef) else bound


def _joined(nodes: Iterable[object]) -> tuple[list[Dotted], set[str]]:
    found = [names(node) for node in nodes if isinstance(node, ast.AST)]
    return [dotted for read, _ in found for dotted in read], {name for _, bound in found for name in bound}


@lru_cache(64)
def definitions(tree: ast.Module) -> dict[str, list[ast.stmt]]:
    """The top-level statements that bind each name, or change its object as in `words.add(…)`."""
    found = defaultdict(list)
    for statement in tree.body:
        if not (isinstance(statement, ast.If) and ("__name__",) in names(statement.test)[0]):
            for name in names(statement)[1] | set(_changed(statement)):
                found[name].append(statement)
    return dict(found)


def _changed(node: ast.AST) -> Iterator[str]:
    match node:
        case (
            ast.Expr(ast.Call(ast.Attribute(target)))
            | ast.Subscript(target, _, ast.Store())
            | ast.Attribute(target, _, ast.Store())
        ):
            yield from (dotted[0] for dotted in names(target)[0])
        case _ if not isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            for child in ast.iter_child_nodes(node):
                yield from _changed(child)


def imported(node: ast.AST) -> list[str]:
    """The top-level packages that this one statement imports, beyond the standard library."""
    if isinstance(node, ast.Import):
        modules = [alias.name for alias in node.names]
    else:
        modules = [node.module or ""] if isinstance(node, ast.ImportFrom) and not node.level else []
    return [top for module in modules if (top := module.partition(".")[0]) not in sys.stdlib_module_names]


def is_file_name(text: object) -> bool:
    return isinstance(text, str) and bool(_FILE_NAME.fullmatch(text))


def paths(tree: ast.AST) -> set[str]:
    """Text that looks like a file's name, or is used as part of a path. The gaps of an f-string become stars."""
    found = set[str]()
    for node in ast.walk(tree):
        match node:
            case ast.Constant(str(text)) if is_file_name(text):
                found.add(text)
            case ast.BinOp(_, ast.Div(), part):
                found.add(_pattern(part))
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), parts) if name in _PATH_CALLS:
                found.update(map(_pattern, parts))
    return {re.sub(r"^[.*]?/+", "", path) for path in found if re.search(r"\w", path) and len(path) < 250}


def _pattern(node: ast.expr) -> str:
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.JoinedStr(parts):
            return "".join(map(_pattern, parts))
        case ast.BinOp(left, ast.Add(), right):
            return _pattern(left) + _pattern(right)
    return "*"
