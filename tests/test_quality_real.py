"""The default estimator on the 16 public sets, scored by the benchmark's own code."""

import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from support import ROOT

quality = SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks" / "quality.py")))


@pytest.fixture(scope="module")
def loaded(shared_data):
    return quality.load(shared_data)


def test_the_scorer_reproduces_the_majority_column(loaded):
    peers, sets = loaded
    majority = quality.scores(sets, "majority")
    np.testing.assert_allclose(majority["points"], peers["majority"], atol=0.006)
    np.testing.assert_allclose(majority["brier"], peers["majority_brier"], atol=1e-4)


def test_auto_beats_every_peer_on_average_and_never_loses_much(loaded):
    peers, sets = loaded
    auto = quality.scores(sets)
    assert len(auto) == 16
    assert auto["points"].mean() >= 76.5
    assert (auto["points"] - peers["majority"]).min() >= -3
    assert auto["brier"].mean() <= 0.36
