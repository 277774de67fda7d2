"""The label model as a `pyspark.ml` stage."""

import json
from typing import Any, Unpack

from pyspark.ml import Estimator, Model
from pyspark.ml.param import Param, Params
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable

from fs_distributed._api import steps
from fs_distributed._core.errors import OptionError
from fs_distributed._core.options import (
    UNSET,
    CountOptions,
    FitOptions,
    LabelOptions,
    OutputOptions,
    described,
    only,
    takes,
)
from fs_distributed._model.model import LabelModel


class _Stage(Params):
    """Has a Param for each option of `fsd.label`, under the same name."""

    def __init__(self, **options: Unpack[LabelOptions]) -> None:
        super().__init__()
        for name, option in described(LabelOptions).items():
            setattr(self, name, Param(self, name, option.text))
        self.setParams(**options)

    @takes(LabelOptions)
    def setParams(self, **options: Unpack[LabelOptions]) -> Any:
        """Set options, and return the stage."""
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

    def __init__(self, model: LabelModel | None = None, **options: Unpack[LabelOptions]) -> None:
        super().__init__(**options)
        self.modelJson: Param[str] = Param(self, "modelJson", "The text of the label model's file.")
        if model is not None:
            self.set(self.modelJson, model.to_bytes().decode())

    @property
    def model(self) -> LabelModel:
        """The label model."""
        return LabelModel.from_bytes(self.getOrDefault(self.modelJson).encode(), f"The stage {self.uid}")

    def _transform(self, dataset: Any) -> Any:
        return steps.label(dataset, model=self.model, **self._options(CountOptions, OutputOptions))


@takes(LabelOptions)
class FlyingSquid(_Stage, Estimator[FlyingSquidModel], DefaultParamsReadable["FlyingSquid"], DefaultParamsWritable):
    """A `pyspark.ml` stage that fits a label model on every row. Each option is a Param.

    Parameters
    ----------
    {options}

    Examples
    --------
    >>> from fs_distributed.spark.ml import FlyingSquid
    >>> FlyingSquid(abstain=-1).getOrDefault("abstain")
    -1
    """

    def _fit(self, dataset: Any) -> FlyingSquidModel:
        model = steps.fit(dataset, **self._options(FitOptions))
        return FlyingSquidModel(model, **self._options(CountOptions, OutputOptions) | {"truth_table": UNSET})
