"""The public names are documented, their examples run, and every interface takes the same options."""

import doctest
import inspect
import logging
import re

import generate_api
import numpy as np
import pandas as pd
import pytest
from support import dask_frame, sample

import fs_distributed as fsd
import fs_distributed.dask
from fs_distributed._core.options import ScheduleOptions, described
from fs_distributed.synthetic import make_votes

NAMES = [name for names in generate_api.SECTIONS.values() for name in names]
OPTIONS = described(ScheduleOptions)


def parameters(function):
    return inspect.signature(function).parameters


def options_of(function):
    return parameters(function).keys() & OPTIONS.keys()


@pytest.fixture(autouse=True)
def airflow_home(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))


def test_the_page_is_current_and_has_every_name_with_airflow():
    assert generate_api.PAGE.read_text() == generate_api.page(), "run docs/generate_api.py"
    assert {name for name in fsd.__all__ if not name.endswith(("Error", "Warning"))} <= set(NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_examples_run(name):
    public, names = generate_api.find(name), {"fsd": fsd, "np": np, "pd": pd, "make_votes": make_votes}
    test = doctest.DocTestParser().get_doctest(public.__doc__, names, name, None, None)
    assert test.examples or inspect.isclass(public)
    assert not doctest.DocTestRunner().run(test).failed


@pytest.mark.parametrize("name", [name for name in NAMES if "daily_dag" not in name])
def test_parameters_are_explicit_and_explained(name):
    public = generate_api.find(name)
    if inspect.isfunction(public) or "Parameters\n" in public.__doc__:
        explained = ", ".join(re.findall(r"(?m)^(\w[\w, ]*?)(?: : .*)?\n +\S", inspect.getdoc(public))).split(", ")
        assert parameters(public).keys() - {"function"} <= set(explained)
        assert all(p.kind is not p.VAR_KEYWORD for p in parameters(public).values())


@pytest.mark.parametrize("step", ["count", "solve", "fit", "label"])
def test_python_and_the_command_line_take_the_same_options(step, run_cli):
    function = getattr(fsd, step)
    flags = {flag.replace("-", "_") for flag in re.findall(r"--([\w-]+)", run_cli(step, "--help"))}
    assert options_of(function) == flags & options_of(fsd.label)
    assert parameters(function).keys() - flags <= {"data", "counts", "layout"}
    assert all(parameters(function)[name].default == OPTIONS[name].default for name in options_of(function))
    if step != "solve":
        assert options_of(getattr(dask_frame(sample()).flyingsquid, step)) == options_of(function)


def test_spark_ml_takes_the_options_of_label():
    from fs_distributed.spark.ml import FlyingSquid

    assert {param.name for param in FlyingSquid().params} == set(parameters(FlyingSquid))
    assert set(parameters(FlyingSquid)) == options_of(fsd.label) | {"drop_unlabeled"}


def test_airflow_takes_the_options_of_the_label_and_gate_commands(run_cli):
    from fs_distributed.airflow import labeling_tasks

    helps = run_cli("label", "--help") + run_cli("gate", "--help")
    flags = {flag.replace("-", "_") for flag in re.findall(r"(?m)^ +--([\w-]+)", helps)}
    assert options_of(labeling_tasks) == flags - {"model", "save_model", "store", "interval", "json", "help"}


def test_steps_are_logged(caplog):
    with caplog.at_level(logging.INFO, "fs_distributed"):
        fsd.fit(sample(), abstain=-1)
    assert caplog.messages == [
        "Counting the votes",
        "Counted 2000 rows of 5 LFs",
        "Solving 5 LFs and 2 classes with auto",
    ]
