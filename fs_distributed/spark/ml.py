"""Labeling functions and the label model as `pyspark.ml` stages."""

import json
from collections.abc import Iterable
from typing import Any, Unpack

from pyspark.ml import Estimator, Model, Transformer
from pyspark.ml.param import Param, Params
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable

from fs_distributed._api import steps
from fs_distributed._api.functions.applying import apply
from fs_distributed._api.functions.loading import as_functions
from fs_distributed._api.functions.saving import from_text, to_text
from fs_distributed._core.errors import OptionError
from fs_distributed._core.files import PathLike
from fs_distributed._core.options import (
    PREFIX,
    UNSET,
    CountOptions,
    FitOptions,
    InputOptions,
    LabelOptions,
    OutputOptions,
    described,
    only,
    takes,
)
from fs_distributed._model.model import LabelModel
from fs_distributed.spark.writing import quoted


class _Stage(Params):
    """Has a Param for each option of `fsd.label`, under the same name."""

    def __init__(self, *, drop_unlabeled: bool = False, **options: Unpack[LabelOptions]) -> None:
        super().__init__()
        self.drop_unlabeled: Param[bool] = Param(self, "drop_unlabeled", "Whether to drop the rows that get no label.")
        for name, option in described(LabelOptions).items():
            setattr(self, name, Param(self, name, option.text))
        self.setParams(drop_unlabeled=drop_unlabeled, **options)

    @takes(LabelOptions)
    def setParams(self, *, drop_unlabeled: bool | None = None, **options: Unpack[LabelOptions]) -> Any:
        """Set options, and return the stage."""
        if drop_unlabeled is not None:
            self.set(self.drop_unlabeled, bool(drop_unlabeled))
        for name, value in options.items():
            if callable(value):
                raise OptionError(f"Spark saves Params as JSON, so give {name}= as the text 'module:name'.")
            if value is not UNSET:
                # Converting now refuses what could not be saved later.
                plain = json.dumps(value, default=lambda v: v.to_dict() if hasattr(v, "keys") else v.tolist())
                self.set(self.getParam(name), json.loads(plain))
        return self

    def _options(self, *groups: type) -> Any:
        return only({param.name: value for param, value in self.extractParamMap().items()}, *groups)


@takes(LabelOptions)
class FlyingSquidModel(_Stage, Model, DefaultParamsReadable["FlyingSquidModel"], DefaultParamsWritable):
    """The fitted stage. It adds the label columns to batch and streaming frames, and is saved with its Pipeline."""

    def __init__(
        self, model: LabelModel | None = None, *, drop_unlabeled: bool = False, **options: Unpack[LabelOptions]
    ) -> None:
        super().__init__(drop_unlabeled=drop_unlabeled, **options)
        self.modelJson: Param[str] = Param(self, "modelJson", "The text of the label model's file.")
        if model is not None:
            self.set(self.modelJson, model.to_bytes().decode())

    @property
    def model(self) -> LabelModel:
        """The label model."""
        return LabelModel.from_bytes(self.getOrDefault(self.modelJson).encode(), f"The stage {self.uid}")

    def _transform(self, dataset: Any) -> Any:
        labeled = steps.label(dataset, model=self.model, **(options := self._options(CountOptions, OutputOptions)))
        if not self.getOrDefault(self.drop_unlabeled):
            return labeled
        return labeled.where(labeled[quoted(options.get("prefix", PREFIX) + "label")].isNotNull())


@takes(LabelOptions)
class FlyingSquid(_Stage, Estimator[FlyingSquidModel], DefaultParamsReadable["FlyingSquid"], DefaultParamsWritable):
    """A `pyspark.ml` stage that fits a label model on every row. Each option is a Param.

    Parameters
    ----------
    drop_unlabeled : bool
        Whether to drop the rows that get no label, on which a classifier after it would fail.
    {options}

    Examples
    --------
    >>> from fs_distributed.spark.ml import FlyingSquid
    >>> FlyingSquid(abstain=-1).getOrDefault("abstain")
    -1
    """

    def _fit(self, dataset: Any) -> FlyingSquidModel:
        model = steps.fit(dataset, **self._options(FitOptions))
        options = self._options(CountOptions, OutputOptions) | {"truth_table": UNSET}
        return FlyingSquidModel(model, drop_unlabeled=self.getOrDefault(self.drop_unlabeled), **options)


class LabelingFunctions(Transformer, DefaultParamsReadable["LabelingFunctions"], DefaultParamsWritable):
    """A `pyspark.ml` stage that adds the votes of LFs. It is saved with their code, which using it then runs.

    Parameters
    ----------
    lfs : path, or list of functions
        A file is kept as source, with what it needs from beside it. A list is pickled, for this release of Python.
    on_error : str
        With "abstain" a failing function abstains, and the column `fs_lf_errors` names it.

    Examples
    --------
    >>> from fs_distributed.spark.ml import LabelingFunctions
    >>> def is_large(row):
    ...     return int(row.size > 10)
    >>> LabelingFunctions([is_large]).getOrDefault("on_error")
    'raise'
    """

    def __init__(self, lfs: Iterable[Any] | PathLike | None = None, *, on_error: str = "raise") -> None:
        super().__init__()
        self.code: Param[str] = Param(self, "code", "The LFs, as text.")
        self.on_error: Param[str] = Param(self, "on_error", described(InputOptions)["on_error"].text)
        self.set(self.on_error, on_error)
        if lfs is not None:  # Spark makes a stage without arguments, and then loads its Params.
            self.set(self.code, to_text(as_functions(lfs)))

    def _transform(self, dataset: Any) -> Any:
        return apply(dataset, from_text(self.getOrDefault(self.code)), on_error=self.getOrDefault(self.on_error))
