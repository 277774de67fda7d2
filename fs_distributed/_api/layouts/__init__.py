"""How the rows of a table become items with votes: wide, long or in sequences."""

from typing import Any, Protocol

from fs_distributed._api.frame import Frame
from fs_distributed._core.counts import VoteCounts
from fs_distributed._core.values import Abstain
from fs_distributed._model.model import LabelModel
from fs_distributed._model.output import Output


class Layout(Protocol):
    """How the rows of a table become items with votes. Pass your own as `layout=` to `count`, `fit` or `label`.

    A layout is written on the operations of `Frame`, and so runs on every engine. `count` and `label` also take a
    `Frame`, so a layout may reshape one and hand it on.
    """

    def kept_columns(self, frame: Frame) -> list[Any]:
        """The columns that come through beside the labels, which must not be overwritten."""

    def count(self, frame: Frame, abstain: Abstain) -> VoteCounts:
        """The counts of the items' votes."""

    def label(self, frame: Frame, model: LabelModel, output: Output) -> Frame:
        """The kept columns and those of `output.schema`, lazily. `output` has the `prefix` and `probabilities`."""
