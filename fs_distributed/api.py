"""count, fit and label: picks the engine from the frame's type, and the shape from the options."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

from fs_distributed.core.columns import check_free, lf_name, vote_columns
from fs_distributed.core.counts import VoteCounts
from fs_distributed.core.errors import ColumnError, OptionError, listed
from fs_distributed.core.files import PathLike
from fs_distributed.core.frame import Frame
from fs_distributed.core.labeling import Output
from fs_distributed.core.model import LabelModel
from fs_distributed.core.options import (
    UNSET,
    CountOptions,
    FitOptions,
    LabelOptions,
    OutputOptions,
    SolveOptions,
    check_options,
    only,
)
from fs_distributed.core.values import as_abstain
from fs_distributed.engines import frame_of
from fs_distributed.shapes import long, sequences
from fs_distributed.solving import check_solve_options, solve


def count(data: Any, **options: Unpack[CountOptions]) -> VoteCounts:
    """Counts the votes of an array, a sparse matrix, or a pandas, Arrow, Polars, Dask or Spark frame, now."""
    check_options(options, CountOptions)
    _check_shape(options)
    frame, abstain = frame_of(data), as_abstain(options.get("abstain", UNSET))
    if (triple := options.get("long")) is not None:
        return long.count(frame, triple, options.get("lfs"), abstain).checked()
    columns = vote_columns(frame.columns, options.get("lfs"))
    lfs = [lf_name(column) for column in columns]
    if (order_by := options.get("order_by")) is not None:
        layout = sequences.layout_of(frame, columns, lfs, options.get("sequence"), order_by)
        return sequences.count(frame, layout, abstain).checked()
    return frame.count(columns, lfs, abstain).checked()


def fit(data: Any, **options: Unpack[FitOptions]) -> LabelModel:
    """`count`, then `solve`. Reads the vote columns once."""
    check_options(options, FitOptions)
    check_solve_options(only(options, SolveOptions))
    return solve(count(data, **only(options, CountOptions)), **only(options, SolveOptions))


def label(data: Any, *, model: LabelModel | PathLike | None = None, **options: Unpack[LabelOptions]) -> Any:
    """`data` with label columns added, lazily on Dask and Spark. Without `model`, it is fitted first."""
    check_options(options, LabelOptions)
    frame = frame_of(data)
    if model is None:
        check_output(frame, options)
        model = fit(frame, **only(options, FitOptions))
    elif given := [name for name, value in only(options, SolveOptions).items() if value is not None]:
        raise OptionError(
            f"{listed(given)} would have no effect on a fitted model. Pass them to fit(), or drop model=."
        )
    elif not isinstance(model, LabelModel):
        model = LabelModel.load(model)
    labeled = _label(frame, model, options)
    return labeled if isinstance(data, Frame) else labeled.native


def check_output(frame: Frame, options: Mapping[str, Any], output: Output | None = None) -> None:
    """Without `output`, checks the columns that are known before the classes are."""
    if options.get("long") is None:
        output = output or Output([0], options.get("prefix", "fs_"), probabilities=False)
        check_free(frame.columns, output.schema.names, "Choose another prefix=, or drop those columns.")


def _label(frame: Frame, model: LabelModel, options: LabelOptions) -> Frame:
    model = _with_abstain(model, options.get("abstain", UNSET))
    output = Output(model.classes, **only(options, OutputOptions))
    check_output(frame, options, output)
    if model.chain:
        chain = model.chain
        options = {"sequence": chain.sequence, "order_by": chain.order_by, **options}
    _check_shape(options)
    if (triple := options.get("long")) is not None:
        return long.label(frame, triple, options.get("lfs"), model, output)
    available = frame.columns if options.get("lfs") is None else vote_columns(frame.columns, options["lfs"])
    columns = model.vote_columns(available)
    if (order_by := options.get("order_by")) is None:
        return frame.label(columns, model, output)
    if model.chain is None:
        raise OptionError("The model was fitted without order_by=, so it knows no transitions. Fit it again with it.")
    layout = sequences.layout_of(frame, columns, model.lfs, options.get("sequence"), order_by)
    return sequences.label(frame, layout, model, output)


def _check_shape(options: CountOptions) -> None:
    if options.get("order_by") is None and options.get("sequence") is not None:
        raise ColumnError("sequence= needs order_by=, the column that orders each sequence's rows.")
    if options.get("order_by") is not None and options.get("long") is not None:
        raise OptionError("A long table cannot be read as sequences. Pivot it, or drop order_by=.")


def _with_abstain(model: LabelModel, option: Any) -> LabelModel:
    abstain = as_abstain(option)
    if abstain is UNSET or abstain == model.abstain:
        return model
    if abstain is not None and model.reading.class_of(abstain) not in (None, -1):
        raise OptionError(f"abstain={abstain!r} is a class of the model, which has {model.reading}. Leave it unset.")
    return replace(model, reading=replace(model.reading, abstain=abstain, reason="given"))
