"""Labels two classes of numeric votes inside the JVM, from the model's own table of scores.

Any Python UDF makes Spark queue and copy every whole row, which costs half as much again as writing them.
"""

import math
from collections.abc import Sequence
from typing import Any

from pyspark.sql import types

from fs_distributed._core.kernels.label import TIE
from fs_distributed._model.output import Output
from fs_distributed._model.scorer import Scorer
from fs_distributed.spark.errors import marked
from fs_distributed.spark.packing import NUMBERS, as_byte, balanced

_WIDEST_RANGE = 8
_GROUP = 6
_MAX_LFS = 256
"""Far past this, the generated code outgrows what the JVM compiles in good time, and the UDF is faster."""
_VOTE_BITS, _FRACTION_BITS = 14, 34
"""A vote is one long: its log-odds in fixed point, above a count of 1. So one exact sum gives both."""


def can_score(scorer: Scorer, kinds: Sequence[types.DataType]) -> bool:
    values = _values(scorer)
    return (
        len(scorer.label_space.classes) == 2
        and len(kinds) <= _MAX_LFS
        and not scorer.vote_shares
        and scorer.decision is None
        and scorer.label_space.on_unknown == "raise"
        and all(isinstance(kind, NUMBERS) for kind in kinds)
        and all(isinstance(value, int) and abs(value) <= _WIDEST_RANGE for value in values)
        and float(abs(scorer.scores).sum()) < 2 ** (62 - _VOTE_BITS - _FRACTION_BITS - 1)
    )


def _values(scorer: Scorer) -> list[Any]:
    space = scorer.label_space
    return [*space.classes, *(() if space.abstain is None else [space.abstain])]


def score(plain: Any, names: Sequence[str], kinds: Sequence[types.DataType], scorer: Scorer, output: Output) -> Any:
    """`plain`, whose columns have generated names, with the output's columns after them."""
    terms = [_look_up(scorer, lf, name, kind) for lf, name, kind in zip(scorer.lfs, names, kinds, strict=True)]
    groups = [" + ".join(terms[first : first + _GROUP]) for first in range(0, len(terms), _GROUP)]
    # Spark gives a repeated expression a method of its own, and HotSpot never compiles one that holds them all.
    doubled = balanced([f"({group}) + ({group})" for group in groups], "+")
    prior = float(scorer.bias[1] - scorer.bias[0])
    odds = f"shiftright(total, {_VOTE_BITS + 1}) / {2.0**_FRACTION_BITS}D + {prior!r}D"
    frame = plain.selectExpr("*", f"{doubled} AS total")
    n_votes = f"int(shiftright(total, 1) & {2**_VOTE_BITS - 1})"
    if (shares := scorer.default_probabilities) is not None:
        odds = f"IF({n_votes} = 0, {math.log(shares[1] / shares[0])!r}D, {odds})"
    frame = frame.selectExpr("*", f"{odds} AS odds", f"{n_votes} AS n")
    frame = frame.selectExpr("*", "1 / (1 + exp(odds)) AS p0", "1 / (1 + exp(-odds)) AS p1")

    classes = [str(name).upper() if isinstance(name, bool) else f"{name:d}L" for name in scorer.label_space.classes]
    label = f"IF(abs(p1 - p0) <= {TIE!r}D, NULL, array({', '.join(classes)})[int(p1 > p0)])"
    unvoted, confidence = "NULL", "greatest(p0, p1)"
    if (default := scorer.default_class) is not None:
        unvoted, confidence = classes[default], f"IF(n = 0, p{default}, {confidence})"
    added = [f"IF(n = 0, {unvoted}, {label})", confidence, "n", *(["p0", "p1"] if output.probabilities else [])]
    return frame.selectExpr(*plain.columns, *added)


def _look_up(scorer: Scorer, lf: str, name: str, kind: types.DataType) -> str:
    values = sorted(map(int, _values(scorer)))
    cells = ["NULL"] * (values[-1] - values[0] + 1)
    for value, (first, second, counted) in zip(values, scorer.table([(lf, v) for v in values]), strict=True):
        cells[value - values[0]] = f"{(round((second - first) * 2**_FRACTION_BITS) << _VOTE_BITS) + int(counted)}L"
    # Filling nulls with the abstain value needs no branch that the data decides.
    vote, silent = as_byte(name, kind, fill=scorer.label_space.abstain)
    before, after = (
        f"string(X'{text.encode().hex()}')" for text in marked(scorer.unseen(lf, "\uffff")).rsplit("\uffff", 1)
    )
    found = f"get(array({', '.join(cells)}), {vote} - {values[0]})"
    return f"IF({silent}, 0L, coalesce({found}, raise_error(concat({before}, string({name}), {after}))))"
