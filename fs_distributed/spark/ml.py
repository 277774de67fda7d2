"""The label model as a `pyspark.ml` stage."""

from __future__ import annotations

import json
from typing import Any, Unpack

from pyspark.ml import Estimator, Model
from pyspark.ml.param import Param, Params
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable

from fs_distributed import api
from fs_distributed.core.model import LabelModel
from fs_distributed.core.model_file import dump_model, parse_model
from fs_distributed.core.options import (
    UNSET,
    CountOptions,
    FitOptions,
    LabelOptions,
    OutputOptions,
    check_options,
    helps,
    only,
)


class _Stage(Params):
    """Has a Param for each option of `fsd.label`, under the same name."""

    def setParams(self, **options: Unpack[LabelOptions]) -> Any:
        check_options(options, LabelOptions)
        for name, value in options.items():
            if value is not UNSET:
                # Spark saves Params as JSON. Converting now refuses what could not be saved later.
                self._paramMap[self.getParam(name)] = json.loads(json.dumps(value, default=lambda v: v.tolist()))
        return self

    def _options(self, *groups: type) -> Any:
        return only({param.name: value for param, value in self.extractParamMap().items()}, *groups)


for _name, _help in helps(LabelOptions).items():
    setattr(_Stage, _name, Param(Params._dummy(), _name, _help.text))


class FlyingSquidModel(Model, _Stage, DefaultParamsReadable["FlyingSquidModel"], DefaultParamsWritable):
    """Adds the label columns to batch and streaming frames. Saved with its Pipeline."""

    modelJson = Param(Params._dummy(), "modelJson", "The text of the label model's file.")  # type: ignore[var-annotated]

    def __init__(self, model: LabelModel | None = None, **options: Unpack[LabelOptions]) -> None:
        super().__init__()
        self.setParams(**options)
        if model is not None:
            self._set(modelJson=dump_model(model).decode())

    @property
    def model(self) -> LabelModel:
        return parse_model(self.getOrDefault("modelJson").encode(), f"The stage {self.uid}")

    def _transform(self, dataset: Any) -> Any:
        return api.label(dataset, model=self.model, **self._options(CountOptions, OutputOptions))


class FlyingSquid(Estimator[FlyingSquidModel], _Stage, DefaultParamsReadable["FlyingSquid"], DefaultParamsWritable):
    """Fits a label model on every row. Takes the options of `fsd.label`."""

    def __init__(self, **options: Unpack[LabelOptions]) -> None:
        super().__init__()
        self.setParams(**options)

    def _fit(self, dataset: Any) -> FlyingSquidModel:
        model = api.fit(dataset, **self._options(FitOptions))
        return FlyingSquidModel(model, **self._options(CountOptions, OutputOptions))
