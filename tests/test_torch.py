import io

import numpy as np
import pytest
import torch
from support import run, sample

import fs_distributed as fsd
from fs_distributed.synthetic import draw_votes
from fs_distributed.torch import FlyingSquidLoss

torch.set_num_threads(1)  # Tiny tensors, on cores that other tests share.


def batch(seed, n_rows=128, **options):
    return torch.tensor(sample(n_rows, seed=seed, **options).filter(like="lf_").to_numpy())


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_first_batch_gives_soft_cross_entropy_and_silent_rows_add_nothing(n_classes):
    votes = batch(0, class_balance=[1 / n_classes] * n_classes)
    votes[:10] = -1
    logits = torch.randn(128, n_classes, requires_grad=True, generator=torch.Generator().manual_seed(0))
    loss = FlyingSquidLoss(abstain=-1)(logits, votes)
    voted = (votes >= 0).any(dim=1)
    targets = torch.tensor(fsd.fit(votes, abstain=-1).predict_proba(votes), dtype=torch.float32)
    torch.testing.assert_close(loss, torch.nn.functional.cross_entropy(logits[voted], targets[voted]))
    loss.backward()
    assert not logits.grad[:10].any()


def test_one_logit_and_flyingsquids_votes():
    logit, votes = torch.linspace(-2, 2, 128), batch(0)
    expected = FlyingSquidLoss(abstain=-1)(torch.stack([0 * logit, logit], dim=1), votes)
    torch.testing.assert_close(FlyingSquidLoss(abstain=0)(logit, torch.tensor([-1, 1, 0])[votes.long()]), expected)


@pytest.mark.parametrize("method", ["auto", "triplet_mean"])
def test_a_start_with_next_to_no_votes(method):
    loss, logits = FlyingSquidLoss(abstain=-1, method=method), torch.zeros(2, 2, requires_grad=True)
    assert loss(logits, torch.full((2, 5), -1)).item() == 0
    assert loss(logits, torch.tensor([[1, -1, -1, -1, -1]] * 2)).item() == pytest.approx(np.log(2))


@pytest.mark.parametrize("options", [{"window": 8}, {}])
def test_state_resumes_exactly_and_eval_changes_nothing(options):
    logits = torch.linspace(-1, 1, 128)
    loss, resumed = (FlyingSquidLoss(abstain=-1, refresh_every=4, **options) for _ in range(2))
    for seed in range(14):
        loss(logits, batch(seed))
    torch.save(loss.state_dict(), saved := io.BytesIO())
    resumed.load_state_dict(torch.load(io.BytesIO(saved.getvalue()), weights_only=True))
    for seed in range(9):
        loss.eval()(logits, batch(seed, accuracies=[0.5] * 5))
    for seed in range(20, 30):
        assert loss.train()(logits, batch(seed)) == resumed(logits, batch(seed))


def test_it_beats_a_model_fitted_once_on_a_drifting_stream():
    def stream(step, n_rows=256):
        rng, shift = np.random.default_rng(step), min(step / 150, 1)
        x = rng.normal(size=(n_rows, 2))
        truth = (x[:, 0] * x[:, 1] > 0).astype(int)
        votes = draw_votes(truth, [0.95 - 0.5 * shift] * 2 + [0.6 + 0.25 * shift] * 3, 0.8, 2, rng)
        return torch.tensor(x, dtype=torch.float32), torch.tensor(votes.to_numpy()), truth

    once = fsd.fit(stream(0, 5000)[1], abstain=-1)

    def fixed(logits, votes):
        return torch.nn.functional.cross_entropy(logits, torch.tensor(once.predict_proba(votes), dtype=torch.float32))

    def accuracy(loss):
        torch.manual_seed(0)
        network = torch.nn.Sequential(torch.nn.Linear(2, 32), torch.nn.ReLU(), torch.nn.Linear(32, 2))
        optimizer = torch.optim.Adam(network.parameters(), 0.02)
        for step in range(500):
            x, votes, _ = stream(step)
            optimizer.zero_grad()
            loss(network(x), votes).backward()
            optimizer.step()
        x, _, truth = stream(1000, 5000)
        return (network(x).argmax(dim=1).numpy() == truth).mean()

    assert accuracy(FlyingSquidLoss(abstain=-1, window=32)) > accuracy(fixed) + 0.03


RANK = """
import sys, torch
from fs_distributed.synthetic import make_votes
from fs_distributed.torch import FlyingSquidLoss

rank = int(sys.argv[1])
torch.distributed.init_process_group("gloo", init_method=f"file://{sys.argv[2]}/group", rank=rank, world_size=2)
network, loss = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 2)), FlyingSquidLoss(abstain=-1, window=99)
for step in range(16):
    votes = make_votes(64, [0.9, 0.8, 0.7], seed=2 * step + rank).drop(columns="truth").to_numpy()
    loss(network(torch.ones(64, 1)), torch.tensor(votes)).backward()
loss.label_model.save(f"{sys.argv[2]}/{rank}.json")
torch.distributed.destroy_process_group()
"""


def test_every_rank_holds_the_model_of_all_ranks_votes(tmp_path, monkeypatch):
    import sys
    from concurrent.futures import ThreadPoolExecutor

    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda rank: run(sys.executable, "-c", RANK, rank, tmp_path, timeout=200), range(2)))
    everything = torch.cat([batch(seed, 64, accuracies=[0.9, 0.8, 0.7]) for seed in range(32)])
    assert (
        fsd.LabelModel.load(tmp_path / "0.json")
        == fsd.LabelModel.load(tmp_path / "1.json")
        == fsd.fit(everything, abstain=-1)
    )
