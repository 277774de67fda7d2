"""LabelModel: what the solve step makes and the label step uses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from fs_distributed.core.blocks import Votes
from fs_distributed.core.columns import find_columns, numbered
from fs_distributed.core.counts import VoteCounts
from fs_distributed.core.encode_kernels import Array
from fs_distributed.core.errors import ColumnError, VoteError, listed
from fs_distributed.core.evidence import Estimate, Floats, Ints
from fs_distributed.core.files import PathLike, locate
from fs_distributed.core.labeling import label_votes, probabilities_of
from fs_distributed.core.profile import Profile
from fs_distributed.core.reading import SILENT, Reading
from fs_distributed.core.sequences import Chain, OrderedVotes, label_ordered
from fs_distributed.core.tables import as_table, column_names
from fs_distributed.core.values import Key, Value
from fs_distributed.core.votes import read_votes

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class LabelModel:
    """A table of scores per (LF, value, class), and a prior. Immutable and small."""

    lfs: tuple[str, ...]
    reading: Reading
    key_lf: Ints
    key_class: Ints
    """The LF and the class of each line of `estimate.scores`."""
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

    def __post_init__(self) -> None:
        for holder in filter(None, (self, self.estimate, self.profile, self.chain)):
            for array in vars(holder).values():
                if isinstance(array, np.ndarray):
                    array.flags.writeable = False

    @property
    def classes(self) -> list[Any]:
        return list(self.reading.classes)

    @property
    def abstain(self) -> Value | None:
        return self.reading.abstain

    @property
    def class_balance(self) -> Floats:
        return self.estimate.class_balance

    @property
    def accuracies(self) -> pd.Series:
        """By LF: P(vote is right | it votes). NaN for an LF that never voted."""
        import pandas as pd

        return pd.Series(self.estimate.accuracies.copy(), index=pd.Index(self.lfs, name="lf"), name="accuracy")

    @property
    def dependencies(self) -> list[tuple[str, str]]:
        """The pairs of LFs that were treated as dependent, declared or found."""
        return [(self.lfs[one], self.lfs[other]) for one, other in self.estimate.dependencies]

    @property
    def notes(self) -> list[str]:
        return list(self.estimate.notes)

    @property
    def trust(self) -> float | None:
        """From 0 to 1: how far the counts bore out independent LFs. None unless the method is `auto`."""
        return self.estimate.trust

    @property
    def transitions(self) -> Floats | None:
        """For a sequence model, P(class of the next row | class of this row)."""
        return self.chain.transitions if self.chain else None

    def predict_proba(self, votes: Any) -> Floats:
        """(rows, classes) for in-memory votes."""
        read = self._read(votes)
        return (probabilities_of(self, read) if isinstance(read, Votes) else label_ordered(self, read).probabilities).T

    def predict(self, votes: Any) -> Array:
        """Each row's class. A row without one gets the abstain value if that is a number, and else None."""
        read = self._read(votes)
        index = (
            label_votes(self, read, probabilities=False, threaded=True)
            if isinstance(read, Votes)
            else label_ordered(self, read)
        ).index
        if isinstance(self.abstain, int) and type(self.classes[0]) is int:
            return np.array([*self.classes, self.abstain])[index]
        return np.array(self.classes if (index >= 0).all() else [*self.classes, None])[index]

    def _read(self, data: Any) -> Votes | OrderedVotes:
        table = as_table(data)
        votes = read_votes(table, self.vote_columns(column_names(table)), self.lfs)
        return OrderedVotes.of(table, votes, self.chain.sequence, self.chain.order_by) if self.chain else votes

    def vote_columns(self, available: Sequence[Any]) -> list[Any]:
        """The column of each LF: by name, or by position where the columns have only numbers."""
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

    @cached_property
    def _lines(self) -> tuple[dict[str, int], dict[tuple[int, int], int]]:
        keys = zip(self.key_lf.tolist(), self.key_class.tolist(), strict=True)
        return {lf: index for index, lf in enumerate(self.lfs)}, {key: line for line, key in enumerate(keys)}

    def score_table(self, keys: Sequence[Key]) -> Floats:
        """For each key, what it adds to each class, and then 1 if it is a vote at all. Read-only."""
        remembered, table = vars(self).get("_last_table", (None, None))
        if remembered != keys:  # Block after block has the same keys.
            table = self._score_table(keys)
            table.flags.writeable = False
            vars(self)["_last_table"] = keys, table
        return cast(Floats, table)

    def _score_table(self, keys: Sequence[Key]) -> Floats:
        lf_index, line_of = self._lines
        table = np.zeros((len(keys), len(self.reading.classes) + 1))
        known, lines = [], []
        for row, (name, value) in enumerate(keys):
            lf, voted = lf_index.get(name), self.reading.class_of(value)
            if lf is None:
                raise VoteError(f"The model never saw the source {name!r}. Fit again, or leave it out with lfs=.")
            if voted is None:
                raise self.unseen(name, repr(value))
            if (line := line_of.get((lf, voted))) is not None:
                known.append(row)
                lines.append(line)
            elif voted != SILENT:
                table[row, voted], table[row, -1] = self.estimate.unseen_weights[lf], 1
        table[known, :-1], table[known, -1] = self.estimate.scores[lines], 1
        return table

    def unseen(self, lf: str, shown_value: str) -> VoteError:
        return VoteError(
            f"{lf!r} holds the value {shown_value}, which the model never saw; it has {self.reading}. "
            "Correct the value, or fit again on votes that include it."
        )

    def check(self, counts: VoteCounts) -> None:
        """Raises now what labeling the counted rows would raise."""
        self.score_table(counts.checked().keys)

    def summary(self) -> pd.DataFrame:
        """A row per LF: classes, coverage, overlap, conflict, accuracy with its interval, weight and flags."""
        import pandas as pd

        from fs_distributed.core.insight import lf_table

        return pd.DataFrame(lf_table(self)).set_index("lf")

    def explain(self, row: Mapping[Any, Any] | Sequence[Any] | Any) -> pd.DataFrame:
        """What the prior and each vote of one row add to each class's score."""
        from fs_distributed.core.insight import explain

        return explain(self, row)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __repr__(self) -> str:
        balance = listed([round(share, 3) for share in self.class_balance.tolist()])
        return (
            f"LabelModel({self.method}: {len(self.lfs):,} LFs, {self.n_rows:,.0f} rows; {self.reading}; "
            f"class balance {balance})"
        )

    def _repr_html_(self) -> str:
        import html

        table = self.summary().to_html(float_format="{:.3f}".format, max_rows=60, escape=True)
        return "".join(f"<p>{html.escape(line)}</p>" for line in (repr(self), *self.notes)) + str(table)

    def __eq__(self, other: object) -> bool:
        from fs_distributed.core.model_file import describe

        if not isinstance(other, LabelModel):
            return NotImplemented
        return bool(describe(self) | {"columns": None} == describe(other) | {"columns": None})

    def save(self, path: PathLike) -> None:
        from fs_distributed.core.model_file import dump_model

        locate(path).write(dump_model(self))

    @staticmethod
    def load(path: PathLike) -> LabelModel:
        from fs_distributed.core.model_file import parse_model

        return parse_model(locate(path).read(), str(path))
