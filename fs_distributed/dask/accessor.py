"""`ddf.flyingsquid`."""

from __future__ import annotations

from typing import Any, Unpack

import dask.dataframe as dd
import pandas as pd
from dask.dataframe.extensions import register_dataframe_accessor

from fs_distributed import api
from fs_distributed.core.counts import VoteCounts
from fs_distributed.core.files import PathLike
from fs_distributed.core.model import LabelModel
from fs_distributed.core.options import CountOptions, FitOptions, LabelOptions


class FlyingSquidAccessor:
    def __init__(self, frame: dd.DataFrame) -> None:
        self._frame = frame

    def count(self, **options: Unpack[CountOptions]) -> VoteCounts:
        """Counts the votes now."""
        return api.count(self._frame, **options)

    def fit(self, **options: Unpack[FitOptions]) -> LabelModel:
        """Counts the votes now and solves them."""
        return api.fit(self._frame, **options)

    def label(self, *, model: LabelModel | PathLike | None = None, **options: Unpack[LabelOptions]) -> Any:
        """The frame with label columns, lazily. Without `model`, it is fitted first."""
        return api.label(self._frame, model=model, **options)

    def summary(self, **options: Unpack[FitOptions]) -> pd.DataFrame:
        """Fits, and returns a row of figures for each LF."""
        return self.fit(**options).summary()


register_dataframe_accessor("flyingsquid")(FlyingSquidAccessor)
