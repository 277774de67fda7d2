"""Sequence models, against brute force, the true parameters and real video."""

import itertools

import numpy as np
import pandas as pd
import pytest
from support import cells

import fs_distributed as fsd
from fs_distributed.synthetic import make_sequences

ORDER = {"abstain": -1, "sequence": "video", "order_by": "frame"}


def smoothed(likelihoods, transitions):
    """Forward-backward in plain NumPy, over (sequences, rows, classes), from a uniform start."""
    forward, backward = likelihoods.copy(), np.ones_like(likelihoods)
    for t in range(1, likelihoods.shape[1]):
        forward[:, t] *= forward[:, t - 1] @ transitions
        backward[:, -t - 1] = (backward[:, -t] * likelihoods[:, -t]) @ transitions.T
        for messages in (forward[:, t], backward[:, -t - 1]):
            messages /= messages.sum(axis=1, keepdims=True)
    return (forward * backward).reshape(-1, likelihoods.shape[2])


def test_labels_are_the_sum_over_every_path():
    frame = make_sequences(10, 300, [0.8, 0.7, 0.7], n_classes=3)
    model, short = fsd.fit(frame, **ORDER), frame[:6]
    alone = fsd.label(short, model=model, sequence=None, order_by=None).filter(like="proba").to_numpy()
    likelihoods, expected = alone ** (1 / model.estimate.sharpness) / model.class_balance, np.zeros((6, 3))
    for path in map(list, itertools.product(range(3), repeat=6)):
        prior = model.class_balance[path[0]] * model.transitions[path[:-1], path[1:]].prod()
        expected[range(6), path] += prior * likelihoods[range(6), path].prod()
    np.testing.assert_allclose(model.predict_proba(short), expected / expected.sum(axis=1, keepdims=True))


@pytest.mark.parametrize(("k", "stay"), [(2, 0.95), (2, 0.995), (2, 0.5), (2, 0.1), (4, 0.9)])
def test_within_a_point_of_the_true_parameters(k, stay):
    right = np.array([0.85, 0.75, 0.7, 0.65, 0.6])
    frame = make_sequences(50, 1000, right, coverage=0.4, stay=stay, n_classes=k)
    votes = frame.filter(like="lf_").to_numpy()[:, :, None]
    likelihoods = np.where(
        votes < 0, 1, np.where(votes == np.arange(k), right[:, None], (1 - right[:, None]) / (k - 1))
    )
    true = np.where(np.eye(k), stay, (1 - stay) / (k - 1))
    best = smoothed(likelihoods.prod(axis=1).reshape(50, 1000, k), true).argmax(axis=1)
    model = fsd.fit(frame, **ORDER)
    assert (model.predict(frame) == frame.truth).mean() > (best == frame.truth).mean() - 0.01
    np.testing.assert_allclose(model.transitions, true, atol=0.04)


def test_a_frame_without_votes_takes_its_neighbours_label_unless_none_has_a_vote():
    model = fsd.fit(make_sequences(10, 500, [0.8] * 3), **ORDER)
    votes = pd.DataFrame(dict.fromkeys(model.lfs, (1, -1, 1, -1, -1)) | {"video": list("aaabb"), "frame": range(5)})
    assert cells(fsd.label(votes, model=model).fs_label) == [1, 1, 1, None, None]


def test_times_order_as_numbers_do():
    frame = make_sequences(3, 200, [0.8] * 3).sample(frac=1, random_state=0)
    times = pd.Timestamp("2027-01-01") + pd.to_timedelta(frame.frame, "s")
    for position in (times, times.astype(str), frame.frame / 30, frame.frame.astype(str)):
        assert fsd.fit(frame.assign(frame=position), **ORDER) == fsd.fit(frame, **ORDER)


@pytest.mark.parametrize("column", ["frame", "video"])
def test_null_positions_are_refused(column):
    frame = make_sequences(2, 50, [0.8] * 3)
    with pytest.raises(fsd.VoteError, match=f"'{column}' is null"):
        fsd.fit(frame.assign(**{column: frame[column].mask(frame.index == 3)}), **ORDER)


@pytest.mark.parametrize("name", ["flyingsquid_video", "tennis", "commercial"])
def test_real_video_gains_from_its_order(shared_data, name):
    frame = pd.read_parquet(shared_data / "votes" / f"{name}.parquet").reset_index()
    alone, together = (
        fsd.evaluate(fsd.label(frame, abstain=-1, **order), truth="label").scores.f1["model"]
        for order in ({}, {"sequence": "split", "order_by": "index"})
    )
    assert together > alone
