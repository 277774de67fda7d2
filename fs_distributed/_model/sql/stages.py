"""From a row's summed scores to its output columns, in SQL. It says what `Scorer` does after the sum."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

from sqlglot import exp

from fs_distributed._core.kernels.label import TIE
from fs_distributed._model.scorer import Scorer

type Sql = Any
type Stage = dict[str, Sql]
"""Named expressions, which later stages may use."""

_LOWEST_EXPONENT = -600.0
"""PostgreSQL fails on an underflow."""


class Sums(NamedTuple):
    scores: Sequence[Sql]
    """What the votes add to each class."""
    n_votes: Sql


def double(number: float) -> Sql:
    """An exponent makes it one."""
    text = repr(float(number)).upper()
    return exp.Literal(this=text if "E" in text else f"{text}E0", is_string=False)


def total(terms: Sequence[Sql]) -> Sql:
    return reduce(lambda one, other: exp.Add(this=one, expression=other), terms)


def case(branches: Sequence[tuple[Sql, Sql]], default: Sql = None, of: Sql = None) -> Sql:
    ifs = [exp.If(this=exp.convert(when), true=exp.convert(then)) for when, then in branches]
    return exp.Case(this=of, ifs=ifs, default=None if default is None else exp.convert(default))


def _greatest(terms: Sequence[Sql]) -> Sql:
    """Nothing here is null, and sqlglot's own would guard each term against it."""
    return exp.Anonymous(this="GREATEST", expressions=list(terms))


def _at(name: str, index: object = "") -> Sql:
    return exp.column(f"fs__{name}{index}")


def _named(name: str, terms: Sequence[Sql]) -> Stage:
    return {f"fs__{name}{index}": term for index, term in enumerate(terms)}


def stages(scorer: Scorer, sums: Sums, probabilities: bool) -> tuple[list[Stage], list[Sql]]:
    """With the expressions of the output's columns."""
    classes = range(len(scorer.bias))
    scores = [
        exp.Add(this=score, expression=double(bias)) for score, bias in zip(sums.scores, scorer.bias, strict=True)
    ]
    found = [_named("score", scores) | {"fs__n": sums.n_votes}, *_probabilities(scorer), *_choice(scorer)]
    chosen, confidence = _at("chosen"), _at("confidence")
    if scorer.decision:
        chosen = case([(confidence >= double(scorer.decision.min_confidence), chosen)])
    names = scorer.label_space.classes
    label = case(list(enumerate(names)), of=chosen)
    label = exp.cast(label, "bigint") if type(names[0]) is int else label
    return found, [label, confidence, exp.cast(_at("n"), "int"), *(_at("p", c) for c in classes if probabilities)]


def _probabilities(scorer: Scorer) -> list[Stage]:
    classes, found = range(len(scorer.bias)), list[Stage]()
    weights = [_at("score", c) for c in classes]
    if not scorer.vote_shares:
        exponents = (_greatest([weight - _at("top"), double(_LOWEST_EXPONENT)]) for weight in weights)
        found += [{"fs__top": _greatest(weights)}, _named("weight", [exp.Exp(this=one) for one in exponents])]
        weights = [_at("weight", c) for c in classes]
    found.append({"fs__sum": total([weight.copy() for weight in weights])})
    shares = [exp.Div(this=weight.copy(), expression=_at("sum"), typed=True) for weight in weights]
    if scorer.vote_shares:
        shares = [case([(_at("sum").eq(0), double(1 / len(classes)))], share) for share in shares]
    if (default := scorer.default_probabilities) is not None:
        shares = [case([(_at("n").eq(0), double(default[c]))], shares[c]) for c in classes]
    return [*found, _named("p", shares)]


def _choice(scorer: Scorer) -> list[Stage]:
    classes, goal, default = range(len(scorer.bias)), scorer.decision, scorer.default_class

    def merit(c: int) -> Sql:
        return _at("p", c) * double(goal.slopes[c]) + double(goal.intercepts[c]) if goal else _at("p", c)

    # Each class at the top adds its index and one more than any index, so that a tie gives no index at all.
    marks = [exp.cast(exp.paren(merit(c) >= _at("best") - double(TIE)), "int") * (len(classes) + c) for c in classes]
    winner = _at("marks") - len(classes)
    chosen = case([(_at("n").eq(0), default), (winner < len(classes), winner)])
    confidence = _greatest([_at("p", c) for c in classes])
    if goal:
        confidence = case([(c, _at("p", c)) for c in classes], confidence, of=winner.copy())
    if default is not None:
        confidence = case([(_at("n").eq(0), _at("p", default))], confidence)
    return [
        {"fs__best": _greatest([merit(c) for c in classes])},
        {"fs__marks": total(marks)},
        {"fs__chosen": chosen, "fs__confidence": confidence},
    ]
