"""From a row's votes to its summed scores, in SQL, for columns whose types are not known."""

import re
from collections.abc import Callable
from itertools import batched
from typing import Any

from sqlglot import Dialect, exp

from fs_distributed._core.arrays import Floats
from fs_distributed._core.strays import LEADING, TRAILING, plain_spelling
from fs_distributed._core.values import Value, as_vote
from fs_distributed._core.votes.nested import nested_name
from fs_distributed._model.scorer import Scorer
from fs_distributed._model.sql.stages import Sql, Stage, Sums, case, double, total

_PART = 50
_RAISING = {"duckdb": "ERROR", "bigquery": "ERROR", "spark": "RAISE_ERROR"}
"""The others fail on a cast, and print its text."""


def values_of(scorer: Scorer) -> list[Any]:
    space = scorer.label_space
    return list(dict.fromkeys([*space.classes, *(() if space.abstain is None else [space.abstain])]))


def lines_of(scorer: Scorer, lf: str, values: list[Any]) -> Floats:
    """As `Scorer.table`. Under a softmax the first class can be left at 0, which spares a sum."""
    lines = scorer.table([(lf, as_vote(value)) for value in values]).copy()  # type: ignore[misc]
    lines[:, :-1] -= lines[:, :1] * (not scorer.vote_shares)
    return lines


def identifier(name: str, dialect: str) -> Sql:
    """Snowflake keeps in capitals the names that were not quoted."""
    return exp.to_identifier(name, quoted=not (dialect == "snowflake" and re.fullmatch("(lf|fs)[a-z0-9_]+", name)))


def sum_votes(scorer: Scorer, dialect: str) -> tuple[list[Stage], Sums]:
    """With the stages that clean text, and that sum the votes a few at a time."""
    values, stage = values_of(scorer), dict[str, Sql]()
    scores: list[list[Sql]] = [[] for _ in scorer.bias]
    counted = _length_check(scorer, dialect)
    is_text, is_boolean = (type(values[0]) is kind for kind in (str, bool))
    clean, spelled = _cleaning(values) if is_text else (None, [int(one) for one in values if isinstance(one, int)])
    for index, lf in enumerate(scorer.lfs):
        vote = cell = _cell(scorer, lf, dialect)
        if clean:
            vote = exp.column(f"fs__vote{index}")
            stage[vote.name] = clean(cell.copy())
        elif is_boolean:
            vote = exp.cast(cell, "int")
        lines = lines_of(scorer, lf, values if is_text else spelled)
        for terms, adds in zip(scores, lines.T, strict=False):
            if branches := [(value, double(add)) for value, add in zip(spelled, adds, strict=True) if add]:
                terms.append(case(branches, 0, of=vote.copy()))
        unknown: Sql = 0
        if scorer.label_space.on_unknown == "raise":
            text = exp.cast(cell, "text")
            blank = exp.Coalesce(
                this=vote.copy() if clean else exp.Lower(this=text.copy()), expressions=[exp.convert("")]
            )
            failure = _failure(f"{lf} holds a value that the model never saw: ", text, dialect)
            unknown = case([(blank.isin("") if clean else blank.isin("", "nan"), 0)], failure)
        counted.append(case(list(zip(spelled, map(int, lines[:, -1]), strict=True)), unknown, of=vote.copy()))
    parts: Stage = {}
    *sums, n_votes = (_in_parts(terms or [exp.convert(0)], parts) for terms in (*scores, counted))
    return [stage, parts], Sums(sums, n_votes)


def _in_parts(terms: list[Sql], stage: Stage) -> Sql:
    """Planners recurse along a sum, and Spark's parser reads all that is in brackets again for each pair of them."""
    if len(terms) <= _PART:
        return total(terms)
    parts = {f"fs__part{len(stage) + i}": total(part) for i, part in enumerate(batched(terms, _PART, strict=False))}
    stage |= parts
    return total(list(map(exp.column, parts)))


def _cleaning(values: list[Value]) -> tuple[Callable[[Sql], Sql], list[Any]]:
    """As `plain_spelling`, where that keeps the values apart. Databases differ on the case of other letters."""
    spelled = [str(plain_spelling(value)) for value in values]
    if len(set(spelled)) < len(values) or not all(text.isascii() and text.strip(TRAILING) for text in spelled):
        return lambda cell: exp.Trim(this=exp.cast(cell, "text")), [str(value).strip() for value in values]

    def clean(cell: Sql) -> Sql:
        text: Sql = exp.cast(cell, "text")
        for marks, position in ((LEADING, "LEADING"), (TRAILING, "TRAILING")):
            text = exp.Trim(this=text, expression=exp.convert(marks + "\t\r\n"), position=position)
        return exp.Lower(this=text)

    return clean, spelled


def _cell(scorer: Scorer, lf: str, dialect: str) -> Sql:
    if (nest := nested_name(scorer.lfs)) is None:
        return exp.column(identifier(lf, dialect))
    column, part = exp.column(identifier(nest, dialect)), lf[len(nest) + 1 : -1]
    if _is_list(scorer):
        first = Dialect.get_or_raise(dialect).INDEX_OFFSET
        return exp.Bracket(this=column, expressions=[exp.convert(first + int(part))], offset=first)
    if dialect in ("postgres", "bigquery"):
        return exp.Dot(this=exp.paren(column), expression=identifier(part, dialect))
    return exp.Bracket(this=column, expressions=[exp.convert(part)])


def _is_list(scorer: Scorer) -> bool:
    nest = nested_name(scorer.lfs)
    return scorer.lfs == tuple(f"{nest}[{index}]" for index in range(len(scorer.lfs)))


def _length_check(scorer: Scorer, dialect: str) -> list[Sql]:
    if not _is_list(scorer):
        return []
    length = exp.ArraySize(this=exp.column(identifier(str(nested_name(scorer.lfs)), dialect)))
    found = exp.cast(exp.Coalesce(this=length, expressions=[exp.convert(0)]), "text")
    failure = _failure(f"The model needs lists of {len(scorer.lfs)} votes, not ", found, dialect)
    return [case([(length.eq(len(scorer.lfs)), 0)], failure)]


def _failure(message: str, value: Sql, dialect: str) -> Sql:
    text = exp.DPipe(this=exp.convert(message), expression=value)
    return exp.Anonymous(this=_RAISING[dialect], expressions=[text]) if dialect in _RAISING else exp.cast(text, "int")
