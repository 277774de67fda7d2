"""The label step: look-up, sum, softmax and decision. It is all of a model that the workers need."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from fs_distributed._core.arrays import Array, Floats, Ints, share
from fs_distributed._core.errors import FlyingSquidWarning, VoteError, listed
from fs_distributed._core.kernels.label import decide, share_two
from fs_distributed._core.label_space import ABSTAIN, LabelSpace
from fs_distributed._core.values import Key, raise_rejected
from fs_distributed._core.votes.blocks import Block, Votes
from fs_distributed._core.votes.threads import over_rows
from fs_distributed._model.decision import Decision
from fs_distributed._model.grouping import Grouping


class Labels(NamedTuple):
    probabilities: Array
    """(classes, rows), or no rows if they were not asked for."""
    chosen: Array
    """The index of the class, or -1 for none."""
    confidence: Array
    n_votes: Array


def normalise(scores: Array, vote_shares: bool) -> None:
    """Turns (classes, rows) of scores into probabilities, in place."""
    if vote_shares:
        total = scores.sum(axis=0)
        scores[:] = share(scores, total) + (total == 0) / len(scores)
    elif len(scores) == 2:  # The same figures, with one exponential a row.
        lower = np.subtract(*scores)
        np.exp(np.copysign(lower, -1.0, out=lower), out=lower)
        share_two(lower, *scores)
    else:
        scores -= scores.max(axis=0)
        np.exp(scores, out=scores)
        scores /= scores.sum(axis=0)


@dataclass(frozen=True, eq=False)
class Scorer:
    """The part of a model that labels rows, as `model.scorer`. With `table` and `bias`, any system can do the same.

    Attributes
    ----------
    lfs : tuple of str
        The names of the LFs.
    label_space : LabelSpace
        The classes, and the value that abstains.
    bias : ndarray of shape (classes,)
        The scores of a row before its votes are added. Its probabilities are the softmax of the sum.
    vote_shares : bool
        Whether they are instead the sum over its total, as in majority vote.
    default_class : int or None
        The index of the class that a row without votes gets.
    default_probabilities : ndarray of shape (classes,), or None
        The probabilities of such a row, if they are not those of the bias.
    decision : Decision or None
        What takes the place of the most probable class, under `optimize` or `min_precision`.
    """

    lfs: tuple[str, ...]
    label_space: LabelSpace
    key_of: Ints
    """(LFs, classes and symbols): the line of `scores` for that vote, or -1 for the LF's entry of `unseen_weights`."""
    scores: Floats
    unseen_weights: Floats
    bias: Floats
    vote_shares: bool = False
    default_class: int | None = None
    default_probabilities: Floats | None = None
    decision: Decision | None = None
    grouping: Grouping | None = None

    @staticmethod
    def majority(lfs: tuple[str, ...], space: LabelSpace) -> Scorer:
        m, k = len(lfs), len(space.classes)
        return Scorer(lfs, space, np.full((m, k), -1), np.zeros((0, k)), np.ones(m), np.zeros(k), vote_shares=True)

    def admitting(self, lfs: Iterable[str]) -> Scorer:
        """With those of these LFs that the model lacks. Their votes weigh what a first vote of its median LF would."""
        if not (new := sorted(set(lfs) - set(self.lfs))):
            return self
        key_of = np.vstack([self.key_of, np.full((len(new), self.key_of.shape[1]), -1)])
        weights = np.append(self.unseen_weights, [np.median(self.unseen_weights)] * len(new))
        return replace(self, lfs=(*self.lfs, *new), key_of=key_of, unseen_weights=weights)

    def welcoming(self, lfs: Iterable[str]) -> Scorer:
        # `admitting`, for votes that are about to be labeled.
        if new := (wider := self.admitting(lfs)).lfs[len(self.lfs) :]:
            warnings.warn(
                f"These sources are new to the model, and vote with the prior: {listed(new)}.", FlyingSquidWarning, 2
            )
        return wider

    def table(self, keys: Sequence[Key]) -> Floats:
        """For each (LF, value), a line of what it adds to each class, and then 1 if it is a vote at all."""
        remembered, table = vars(self).get("_last_table", (None, None))
        if remembered != keys:  # Block after block has the same keys.
            table = self._table(keys)
            table.flags.writeable = False
            vars(self)["_last_table"] = list(keys), table
        return cast(Floats, table)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_last_table"}

    def _table(self, keys: Sequence[Key]) -> Floats:
        lf, voted = self.indexes(keys)
        line, table = self.lines(keys), np.zeros((len(keys), len(self.bias) + 1))
        table[:, -1], (unseen,) = voted != ABSTAIN, np.nonzero((voted != ABSTAIN) & (line < 0))
        table[line >= 0, :-1] = self.scores[line[line >= 0]]
        if len(unseen):
            stated = self.label_space.observe([keys[index] for index in unseen])[1]
            table[unseen, :-1] = self.unseen_weights[lf[unseen], None] * stated
        return table

    def lines(self, keys: Sequence[Key]) -> Ints:
        # Each key's line of `scores`. An abstention has -1, as has a vote that the model never saw.
        (lf, voted), width = self.indexes(keys), self.key_of.shape[1]
        return np.where((voted != ABSTAIN) & (voted < width), self.key_of[lf, voted % width], -1)

    def indexes(self, keys: Sequence[Key]) -> Ints:
        # Each key's LF and class.
        lf_index = {lf: index for index, lf in enumerate(self.lfs)}
        found = list(zip((lf_index.get(lf) for lf, _ in keys), self.label_space.classes_of(keys), strict=True))
        for (name, value), (lf, voted) in zip(keys, found, strict=True):
            if lf is None:
                raise VoteError(f"The model never saw the source {name!r}. Fit again, or leave it out with lfs=.")
            if voted is None:
                raise self.unseen(name, repr(value))
        return np.array(found, np.int64).reshape(-1, 2).T

    def unseen(self, lf: str, shown_value: str) -> VoteError:
        return VoteError(
            f"{lf!r} holds the value {shown_value}, which the model never saw; it has {self.label_space}. "
            "Correct the value, or fit again on votes that include it."
        )

    def blocks(self, votes: Votes, start: int, stop: int) -> Iterator[tuple[slice, Block, Array, Array]]:
        # Each block with its rows, probabilities and numbers of votes. The arrays are reused for the next.
        scores, n_votes = np.empty(0), np.empty(0, np.int32)
        groups = votes.groups.among(self.grouping.slots) if self.grouping and votes.groups else None
        for block in votes.blocks(self.label_space.abstain, start, stop, len(self.bias)):
            raise_rejected(block.rejected)
            if len(n_votes) != block.n_rows:
                scores, n_votes = np.empty((len(self.bias), block.n_rows)), np.empty(block.n_rows, np.int32)
            block.score(self.table(block.keys), self.bias, scores, n_votes, relative=not self.vote_shares)
            rows = slice(start, start := start + block.n_rows)
            if self.grouping and groups is not None:
                self.grouping.add(
                    block.one_hot(), self.indexes(block.keys)[0], self.lines(block.keys), groups[rows], scores
                )
            normalise(scores, self.vote_shares)
            self.fill_default(scores, n_votes)
            yield rows, block, scores, n_votes

    def fill_default(self, probabilities: Array, n_votes: Array) -> None:
        if self.default_probabilities is not None:
            np.copyto(probabilities, self.default_probabilities[:, None], where=n_votes == 0)

    def decide(self, probabilities: Array, unvoted: Array, chosen: Array, confidence: Array) -> None:
        (self.decision.choose if self.decision else decide)(probabilities, chosen, confidence)
        if self.default_class is None:
            chosen |= -unvoted.view(np.int8)
        else:
            chosen[unvoted], confidence[unvoted] = self.default_class, probabilities[self.default_class][unvoted]
        if self.decision:
            chosen[confidence < self.decision.min_confidence] = -1

    def from_scores(self, scores: Floats, n_votes: Array) -> Labels:
        # For rows whose sums, (rows, classes), are at hand.
        labels = Labels(scores.T.copy(), np.empty(len(n_votes), np.int16), np.empty(len(n_votes)), n_votes)
        normalise(labels.probabilities, self.vote_shares)
        self.fill_default(labels.probabilities, n_votes)
        self.decide(labels.probabilities, n_votes == 0, labels.chosen, labels.confidence)
        return labels

    def label(self, votes: Votes, *, probabilities: bool = True, decide: bool = True, threaded: bool = False) -> Labels:
        # What is not asked for is left unwritten, and so costs no memory.
        if (wider := self.welcoming(votes.lfs)) is not self:
            return wider.label(votes, probabilities=probabilities, decide=decide, threaded=threaded)
        n, kept = votes.n_rows, np.empty((len(self.bias), votes.n_rows * probabilities))
        labels = Labels(kept, np.empty(n, np.int16), np.empty(n), np.empty(n, np.int32))

        def fill(start: int, stop: int) -> None:
            for rows, _, scores, n_votes in self.blocks(votes, start, stop):
                if decide:
                    labels.n_votes[rows] = n_votes
                    self.decide(scores, n_votes == 0, labels.chosen[rows], labels.confidence[rows])
                if probabilities:
                    kept[:, rows] = scores

        over_rows(votes, fill, threaded)
        return labels
