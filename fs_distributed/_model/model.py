"""LabelModel: what the solve step makes and the label step uses."""

from __future__ import annotations

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import asdict

from fs_distributed._core.arrays import TINY, Floats, Ints, normalised
from fs_distributed._core.counts import VoteCounts
from fs_distributed._core.errors import ColumnError, LabelingFunctionError, OptionError, listed
from fs_distributed._core.files import PathLike, locate, parsing
from fs_distributed._core.label_space import LabelSpace
from fs_distributed._core.multilabel import Labelset
from fs_distributed._core.options import PREFIX
from fs_distributed._core.provenance import Provenance, Versions
from fs_distributed._core.statistics import key_table
from fs_distributed._core.symbols import Symbol
from fs_distributed._core.tasks import Task
from fs_distributed._core.values import Value
from fs_distributed._core.votes.blocks import Votes
from fs_distributed._core.votes.columns import Selection, find_columns, numbered, vote_columns
from fs_distributed._core.votes.nested import nested_name
from fs_distributed._core.votes.ordered import SequenceColumns
from fs_distributed._core.votes.reading import VoteColumns
from fs_distributed._core.votes.records import as_records, records_table
from fs_distributed._core.votes.soft import SoftLF
from fs_distributed._core.votes.tables import Table, as_table, column_names
from fs_distributed._core.votes.versions import lf_versions
from fs_distributed._model import model_file
from fs_distributed._model.chain import Chain, ChainScorer
from fs_distributed._model.decision import Decision
from fs_distributed._model.estimate import Estimate
from fs_distributed._model.grouping import Grouping
from fs_distributed._model.multilabel import MultiScorer
from fs_distributed._model.output import Output
from fs_distributed._model.profile import Profile
from fs_distributed._model.records import RecordScorer
from fs_distributed._model.scorer import Labels, Scorer, normalise
from fs_distributed._model.summary import Summary
from fs_distributed._model.supervision import Supervision

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class LabelModel:
    """A fitted label model, as `fit` and `solve` return it. It is immutable and small.

    Attributes
    ----------
    lfs : tuple of str
        The names of the LFs.
    label_space : LabelSpace
        The classes, the value that abstains, and why.
    method : str
        The name of the estimator.
    n_rows : int or float
        The rows that it was fitted on.
    supervision : Supervision or None
        Of a fit with `truth`: the labels' `column`, their `n_rows`, and how those seem to have been `chosen`.
    decision : Decision or None
        Under `optimize` or `min_precision`: the `min_confidence` for a label, and the `coverage` that is left.
    provenance : Provenance
        What made it.

    Examples
    --------
    >>> model = fsd.fit(make_votes(50_000, [0.9, 0.8, 0.7, 0.6]), abstain=-1)
    >>> model.predict([[1, 0, -1, -1], [-1, -1, -1, -1]])
    array([ 1, -1])
    """

    lfs: tuple[str, ...]
    label_space: LabelSpace
    key_lf: Ints
    key_class: Ints
    """The LF and the class or symbol of each line of `estimate.scores`."""
    estimate: Estimate
    profile: Profile
    method: str
    n_rows: float
    columns: tuple[str, ...] = ()
    """The LFs in the order of the columns that were fitted, which is how an array is read."""
    default_class: Any = None
    chain: Chain | None = None
    default_probabilities: Floats | None = None
    """Those of a row that gets `default_class`. Without them, it has the probabilities of the bias alone."""
    supervision: Supervision | None = None
    decision: Decision | None = None
    soft: tuple[SoftLF, ...] = ()
    grouping: Grouping | None = None
    labelset: Labelset | None = None
    """With this, all the rest is a model of whether a label applies, with a group for each label."""
    provenance: Provenance = field(default_factory=Provenance)

    def __post_init__(self) -> None:
        for holder in filter(
            None, (self, self.estimate, self.profile, self.chain, self.supervision, self.decision, self.grouping)
        ):
            for array in vars(holder).values():
                if isinstance(array, np.ndarray):
                    array.flags.writeable = False

    @property
    def classes(self) -> list[Any]:
        """The classes or, with `multilabel`, the labels; sorted."""
        return list(self.labelset.labels if self.labelset else self.label_space.classes)

    @property
    def by(self) -> str | None:
        return self.grouping.column if self.grouping and not self.labelset else None

    @property
    def abstain(self) -> Value | None:
        """The value that means no vote, besides null."""
        return (self.labelset or self.label_space).abstain

    @property
    def class_balance(self) -> Floats:
        """The shares of the classes, estimated or given. With `multilabel`, the share of rows that has each label."""
        if self.labelset and self.grouping:
            return self.grouping.class_balance[:, 1]
        return self.estimate.class_balance

    @property
    def accuracies(self) -> pd.Series:
        """By LF: P(vote is right | it votes). NaN for an LF that never voted."""
        import pandas as pd

        return pd.Series(self._summary.accuracies.copy(), index=pd.Index(self.lfs, name="lf"), name="accuracy")

    @property
    def dependencies(self) -> list[tuple[str, str]]:
        """The pairs of LFs that were treated as dependent, declared or found."""
        return [(self.lfs[one], self.lfs[other]) for one, other in self.estimate.dependencies]

    @property
    def notes(self) -> list[str]:
        """Doubts about the fit, as sentences."""
        return list(self.estimate.notes)

    @property
    def trust(self) -> float | None:
        """From 0 to 1: how far the counts bore out independent LFs. None unless the method is `auto`."""
        return self.estimate.trust

    @property
    def transitions(self) -> Floats | None:
        """For a sequence model, P(class of the next row | class of this row)."""
        return self.chain.transitions if self.chain else None

    @property
    def groups(self) -> pd.DataFrame | None:
        """With `by` or `multilabel`, a row per group or label: its rows, each class's share and each LF's accuracy."""
        import pandas as pd

        if (own := self.grouping) is None:
            return None
        names = ["rows", *(f"share of {name}" for name in self.label_space.classes), *self.lfs]
        figures = np.column_stack([own.n_rows, own.class_balance, own.accuracies])
        return pd.DataFrame(figures, pd.Index(own.names, name=own.column), names)

    @property
    def key_members(self) -> Floats:
        return self.label_space.members[self.key_class]

    @cached_property
    def scorer(self) -> Scorer:
        """The part of the model that labels rows."""
        solved, key_of = (
            self.estimate,
            key_table(self.key_lf, self.key_class, len(self.lfs), len(self.label_space.members)),
        )
        default = None if self.default_class is None else self.label_space.classes.index(self.default_class)
        table = key_of, solved.scores, solved.unseen_weights, solved.bias, solved.vote_shares
        scorer = Scorer(
            self.lfs, self.label_space, *table, default, self.default_probabilities, self.decision, self.grouping
        )
        return MultiScorer.of(scorer, self.labelset) if self.labelset else scorer

    @property
    def _summary(self) -> Summary:
        return Summary(self.profile, self.scorer, self.estimate)

    def with_estimate(self, estimate: Estimate) -> LabelModel:
        if self.default_class is None:
            return replace(self, estimate=estimate)
        # A row without votes has the probabilities of the bias, with its class raised to twice the next if need be.
        default, probabilities = self.classes.index(self.default_class), estimate.bias[:, None].copy()
        normalise(probabilities, estimate.vote_shares)
        shares = np.maximum(probabilities[:, 0], TINY)
        shares[default] = max(shares[default], 2 * np.delete(shares, default).max())
        return replace(self, estimate=estimate, default_probabilities=normalised(shares))

    def chain_scorer(self) -> ChainScorer:
        if self.chain is None:
            raise OptionError("The model was fitted without order_by=, so it knows no transitions. Fit again with it.")
        return ChainScorer(self.scorer, self.estimate, self.chain)

    def predict_proba(self, votes: Any) -> Floats:
        """The probabilities of in-memory votes or a list of dicts, as (rows, classes). One dict gives one row of it."""
        probabilities = self._label(votes, decide=False).probabilities.T
        return probabilities[0] if isinstance(votes, Mapping) else probabilities

    def predict(self, votes: Any) -> Any:
        """Each row's class, or one dict's. A row without one gets the abstain value if that is a number, and else None.

        With `multilabel`, it is 1 or 0 for each row and label.
        """
        index = self._label(votes, probabilities=False).chosen
        if self.labelset:
            return index[:, 0].clip(0) if isinstance(votes, Mapping) else index.T.clip(0)
        classes = self.classes
        names = [*classes, self.abstain if isinstance(self.abstain, int) and type(classes[0]) is int else None]
        return (
            names[index[0]] if isinstance(votes, Mapping) else np.array(classes if (index >= 0).all() else names)[index]
        )

    @cached_property
    def _record_scorer(self) -> RecordScorer | None:
        return None if self._form else RecordScorer(self.scorer)

    def _label(self, votes: Any, **wanted: bool) -> Labels:
        if (records := as_records(votes)) is None:
            self.check_versions(lf_versions(table := as_table(votes)))
        else:
            for record in records:
                self.check_versions(lf_versions(record))
            if self._record_scorer and (labels := self._record_scorer.label(records)):
                return labels
            table = records_table(records, self._column_names)
        if self.chain is None:
            return self.scorer.label(self._read(table), threaded=True, **wanted)
        available, order = column_names(table), (self.chain.sequence, self.chain.order_by)
        columns = SequenceColumns.find(available, self.vote_columns(available).votes, self.lfs, *order)
        return self.chain_scorer().label(columns.read(table))

    def _read(self, table: Table) -> Votes:
        return self.vote_columns(column_names(table)).read(table)

    def vote_columns(self, available: Sequence[Any], lfs: Selection = None, by: Any = None) -> VoteColumns:
        if self.by:
            (by,) = find_columns(available, [by or self.by], "The model needs the groups")
        if self.soft:
            votes = find_columns(available, self._column_names, "The model needs the column")
        else:
            votes = self._plain_columns(available if lfs is None else vote_columns(available, lfs))
        return VoteColumns(votes, self.lfs, None, self.soft, by, self.abstain, bool(self.labelset))

    @property
    def _column_names(self) -> list[str]:
        soft = {lf.name: lf.columns for lf in self.soft}
        return [column for lf in self.lfs for column in soft.get(lf, [lf])]

    def _plain_columns(self, available: Sequence[Any]) -> list[Any]:
        # By name, or by position where the columns have only numbers.
        if (name := nested_name(self.lfs)) and self.lfs[0] not in available and not numbered(available):
            return find_columns(available, [name], "The model needs the column of votes")
        if not numbered(available) or numbered(self.lfs):
            if numbered(available) and self.lfs == tuple(map(str, range(len(self.lfs)))):
                self._check_width(available)
            return find_columns(available, self.lfs, "The model needs the LF")
        self._check_width(available)
        if not self.columns:
            raise ColumnError("The model was fitted on columns in several orders. Pass a frame with named columns.")
        by_lf = dict(zip(self.columns, available, strict=True))
        return [by_lf[lf] for lf in self.lfs]

    def _check_width(self, available: Sequence[Any]) -> None:
        if len(available) != len(self.lfs):
            raise ColumnError(
                f"The votes have {len(available)} unnamed columns, and the model has {len(self.lfs)} LFs: "
                f"{listed(self.columns or self.lfs)}. Pass one column for each."
            )

    def check(self, counts: VoteCounts) -> None:
        """Raise now what labeling the counted rows would raise."""
        self.check_versions(counts.provenance.lf_versions, chosen=True)
        if self.labelset:
            self.labelset.as_binary(counts.keys, counts.lfs)
        else:
            self.scorer.admitting(counts.lfs).indexes(counts.checked().keys)

    def check_versions(self, versions: Versions, chosen: bool = False) -> None:
        # An LF that was there at the fit, and was left out of it, is no surprise. Nor is one that `lfs` has `chosen`.
        if not versions or not (known := self.provenance.lf_versions) or versions == known:
            return
        own = set(self._column_names)
        if changed := [lf for lf in self.provenance.changed(versions) if lf in own]:
            pairs = [f"{lf!r} (version {versions[lf]}, and the model's is {known[lf]})" for lf in changed]
            raise LabelingFunctionError(
                f"The model was fitted with other code for {listed(pairs, show=str)}. Use that code, or fit again."
            )
        if not chosen and (new := [lf for lf in versions if lf not in known and lf not in own]):
            raise LabelingFunctionError(f"The model has no LF {listed(new)}. Fit again, or choose the LFs with lfs=.")

    def to_sql(
        self,
        dialect: str = "duckdb",
        *,
        table: str = "votes",
        columns: Sequence[str] | None = None,
        prefix: str = PREFIX,
        probabilities: bool = True,
    ) -> str:
        """One SELECT that labels `table` and keeps its `columns`, in duckdb, spark, postgres, bigquery or snowflake."""
        from fs_distributed._model.sql import to_sql  # It loads sqlglot.

        if self._form:
            raise OptionError(f"SQL is written for plain votes, and this model is of {self._form}. Use label().")
        return to_sql(self.scorer, Output(self.classes, prefix, probabilities), dialect, table, columns)

    @property
    def _form(self) -> str | None:
        """What its votes are, unless they are plain."""
        forms = {
            "sequences (order_by=)": self.chain,
            "several labels a row (multilabel=)": self.labelset,
            "probabilities (soft=)": self.soft,
            "groups (by=)": self.grouping,
            "related tasks (tasks=)": self.label_space.tasks,
            "sets or a hierarchy": self.label_space.reads_sets,
        }
        return next((name for name, has in forms.items() if has), None)

    def summary_rows(self) -> list[dict[str, Any]]:
        return list(self._summary.rows())

    def summary(self) -> pd.DataFrame:
        """A row per LF: classes, coverage, overlap, conflict, accuracy with its interval, weight and verdict."""
        import pandas as pd

        return pd.DataFrame(self.summary_rows()).set_index("lf")

    def explain(self, row: Any) -> pd.DataFrame:
        """What the prior and each vote of one row add to each class's score. `row` may be a list or a dict."""
        from fs_distributed._model.explanation import as_row, explain

        return explain(self.scorer, self._read(as_row(row, self._column_names)))

    def __repr__(self) -> str:
        balance = listed([round(share, 3) for share in self.class_balance.tolist()])
        return (
            f"LabelModel({self.method}: {len(self.lfs):,} LFs, {self.n_rows:,.0f} rows; {self.label_space}; "
            f"class balance {balance})"
        )

    def _repr_html_(self) -> str:
        table = self.summary().to_html(float_format="{:.3f}".format, max_rows=60, escape=True)
        return "".join(f"<p>{html.escape(line)}</p>" for line in (repr(self), *self.notes)) + str(table)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, LabelModel):
            return NotImplemented
        own, others = (replace(model, columns=(), provenance=Provenance()) for model in (self, other))
        return model_file.to_json(own) == model_file.to_json(others)

    def save(self, path: PathLike) -> None:
        """Write a model file, atomically, to a path or an fsspec URL."""
        locate(path).write(self.to_bytes())

    @staticmethod
    def load(path: PathLike) -> LabelModel:
        """Read a model file of this release or an earlier one."""
        return LabelModel.from_bytes(locate(path).read(), str(path))

    def to_bytes(self) -> bytes:
        return model_file.dump(self)

    @staticmethod
    def from_bytes(content: bytes, source: str) -> LabelModel:
        with parsing(source, "model"):
            fields = asdict(model_file.parse(content, source))
            parts = {"label_space": LabelSpace, "estimate": Estimate, "profile": Profile, "chain": Chain}
            parts |= {"supervision": Supervision, "decision": Decision, "grouping": Grouping, "labelset": Labelset}
            parts |= {"provenance": Provenance}
            made = {name: fields[name] and kind(**asdict(fields[name])) for name, kind in parts.items()}
            if kept := made["supervision"]:
                made["supervision"] = replace(kept, start=Estimate(**asdict(kept.start)))
            symbols = tuple(Symbol(*symbol) for symbol in made["label_space"].symbols)
            made |= {
                "label_space": replace(
                    made["label_space"], symbols=symbols, tasks=tuple(Task(*task) for task in made["label_space"].tasks)
                ),
                "soft": tuple(SoftLF(*lf) for lf in fields["soft"]),
            }
            return LabelModel(**fields | made)
