"""Labels two classes of numeric votes inside the JVM, by the SQL of `model.to_sql`.

Any Python UDF makes Spark queue and copy every whole row, which costs half as much again as writing them.
Knowing the columns' types, this sums the votes' scores without a branch that the data decides.
"""

from collections.abc import Sequence
from typing import Any

from pyspark.sql import types
from sqlglot import parse_one

from fs_distributed._model.output import Output
from fs_distributed._model.scorer import Scorer
from fs_distributed._model.sql.stages import Sums, stages
from fs_distributed._model.sql.votes import lines_of, values_of
from fs_distributed.spark.errors import marked
from fs_distributed.spark.packing import NUMBERS, as_byte, balanced

_WIDEST_RANGE = 8
_GROUP = 6
_MAX_LFS = 256
"""Far past this, the generated code outgrows what the JVM compiles in good time, and the UDF is faster."""
_VOTE_BITS, _FRACTION_BITS = 14, 34
"""A vote is one long: its log-odds in fixed point, above a count of 1. So one exact sum gives both."""


def can_score(scorer: Scorer, kinds: Sequence[types.DataType]) -> bool:
    values = values_of(scorer)
    return (
        len(scorer.label_space.classes) == 2
        and len(kinds) <= _MAX_LFS
        and not scorer.vote_shares
        and scorer.label_space.on_unknown == "raise"
        and all(isinstance(kind, NUMBERS) for kind in kinds)
        and all(isinstance(value, int) and abs(value) <= _WIDEST_RANGE for value in values)
        and float(abs(scorer.scores).sum()) < 2 ** (62 - _VOTE_BITS - _FRACTION_BITS - 1)
    )


def score(plain: Any, names: Sequence[str], kinds: Sequence[types.DataType], scorer: Scorer, output: Output) -> Any:
    """`plain`, whose columns have generated names, with the output's columns after them."""
    terms = [_look_up(scorer, lf, name, kind) for lf, name, kind in zip(scorer.lfs, names, kinds, strict=True)]
    groups = [" + ".join(terms[first : first + _GROUP]) for first in range(0, len(terms), _GROUP)]
    # Spark gives a repeated expression a method of its own, and HotSpot never compiles one that holds them all.
    doubled = balanced([f"({group}) + ({group})" for group in groups], "+")
    frame = plain.selectExpr("*", f"{doubled} AS total")
    odds = f"shiftright(total, {_VOTE_BITS + 1}) / {2.0**_FRACTION_BITS}D"
    *scores, n_votes = (parse_one(sql, "spark") for sql in ("0", odds, f"shiftright(total, 1) & {2**_VOTE_BITS - 1}"))
    steps, results = stages(scorer, Sums(scores, n_votes), output.probabilities)
    for step in steps:
        frame = frame.selectExpr("*", *(f"{value.sql('spark')} AS {name}" for name, value in step.items()))
    return frame.selectExpr(*plain.columns, *(result.sql("spark") for result in results))


def _look_up(scorer: Scorer, lf: str, name: str, kind: types.DataType) -> str:
    values = sorted(map(int, values_of(scorer)))
    cells = ["NULL"] * (values[-1] - values[0] + 1)
    for value, (_, odds, counted) in zip(values, lines_of(scorer, lf, values), strict=True):
        cells[value - values[0]] = f"{(round(odds * 2**_FRACTION_BITS) << _VOTE_BITS) + int(counted)}L"
    # Filling nulls with the abstain value needs no branch that the data decides.
    vote, silent = as_byte(name, kind, fill=scorer.label_space.abstain)
    before, after = (
        f"string(X'{text.encode().hex()}')" for text in marked(scorer.unseen(lf, "\uffff")).rsplit("\uffff", 1)
    )
    found = f"get(array({', '.join(cells)}), {vote} - {values[0]})"
    return f"IF({silent}, 0L, coalesce({found}, raise_error(concat({before}, string({name}), {after}))))"
