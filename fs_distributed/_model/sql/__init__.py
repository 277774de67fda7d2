"""A model as one SELECT."""

from collections.abc import Sequence
from itertools import batched

from sqlglot import exp

from fs_distributed._core.errors import LimitError, OptionError, listed
from fs_distributed._core.options import choice
from fs_distributed._model.output import Output
from fs_distributed._model.scorer import Scorer
from fs_distributed._model.sql.stages import Sql, Stage, stages
from fs_distributed._model.sql.votes import identifier, sum_votes

DIALECTS = "duckdb", "spark", "postgres", "bigquery", "snowflake"
_MAX_TERMS = 250_000
_POSTGRES_WIDTH = 1000


def to_sql(scorer: Scorer, output: Output, dialect: str, table: str, columns: Sequence[str] | None) -> str:
    dialect = choice("dialect", {"postgresql": "postgres"}.get(dialect.lower(), dialect.lower()), DIALECTS)
    columns = [columns] if isinstance(columns, str) else columns
    _check(scorer, dialect, [table, *(columns or ()), *output.schema.names])
    first, sums = sum_votes(scorer, dialect)
    steps, results = stages(scorer, sums, output.probabilities)
    steps = list(filter(None, [*first, *steps]))
    added = [_as(result, identifier(name, dialect)) for result, name in zip(results, output.schema.names, strict=True)]
    kept = None if columns is None else [exp.column(identifier(name, dialect)) for name in columns]
    if not 1 <= len(parts := table.split(".")) <= 3 or not all(parts):
        raise OptionError(f"table= is a name such as votes or sales.votes; not {table!r}.")
    names = dict(zip(("this", "db", "catalog"), map(exp.to_identifier, reversed(parts)), strict=False))
    query = (_lateral if dialect == "postgres" else _nested)(exp.Table(**names), steps, kept, added)
    if dialect in ("postgres", "snowflake"):  # They read every number as a decimal.
        for number in [one for one in query.find_all(exp.Literal) if not one.is_string and "E" in one.name]:
            number.replace(exp.cast(number, "double"))
    return str(query.sql(dialect, copy=False))


def _check(scorer: Scorer, dialect: str, names: list[str]) -> None:
    if (n_terms := len(scorer.lfs) * len(scorer.bias) ** 2) > _MAX_TERMS:
        raise LimitError(f"In SQL, LFs times classes squared may be {_MAX_TERMS:,}, and here it is {n_terms:,}.")
    texts = [*names, *scorer.lfs, *map(str, scorer.label_space.classes)]
    if odd := [text for text in texts if "\0" in text or ("${" in text and dialect == "spark")]:
        raise OptionError(f"{dialect} would not read {listed(odd)} as text. Rename it.")


def _as(value: Sql, name: Sql) -> Sql:
    return exp.Alias(this=value, alias=exp.to_identifier(name))


def _nested(source: Sql, steps: list[Stage], kept: list[Sql] | None, added: list[Sql]) -> Sql:
    """Spark takes minutes to plan the same as a chain of wide CTEs."""
    for index, step in enumerate(steps):
        query = exp.Select(expressions=[exp.Star(), *(_as(value, name) for name, value in step.items())])
        source = query.from_(source, copy=False).subquery(f"fs__{index}", copy=False)
    all_others = exp.Star(except_=[exp.column(name) for step in steps for name in step])
    return exp.Select(expressions=[*([all_others] if kept is None else kept), *added]).from_(source, copy=False)


def _lateral(source: Sql, steps: list[Stage], kept: list[Sql] | None, added: list[Sql]) -> Sql:
    """PostgreSQL has no `* EXCEPT`. Without OFFSET 0, it would copy each stage's expressions into the next."""
    all_others = exp.Column(this=exp.Star(), table=source.this.copy())
    query = exp.Select(expressions=[*([all_others] if kept is None else kept), *added]).from_(source, copy=False)
    parts = [part for step in steps for part in batched(step.items(), _POSTGRES_WIDTH, strict=False)]
    for index, part in enumerate(parts):
        own = exp.Select(expressions=[_as(value, name) for name, value in part]).offset(0, copy=False)
        lateral = exp.Lateral(
            this=own.subquery(copy=False), alias=exp.TableAlias(this=exp.to_identifier(f"fs__{index}"))
        )
        query.append("joins", exp.Join(this=lateral, kind="CROSS"))
    return query
