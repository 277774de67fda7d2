"""Soft-label cross-entropy against a label model that follows the batches."""

from typing import Any, Unpack

import numpy as np

from fs_distributed._api import steps
from fs_distributed._api.window import Window
from fs_distributed._core.arrays import Array
from fs_distributed._core.counts import VoteCounts, merge
from fs_distributed._core.errors import NotEnoughDataError, OptionError, require_extra
from fs_distributed._core.options import MethodOptions, choice, only, takes
from fs_distributed._core.votes.dense import DenseVotes
from fs_distributed._model.model import LabelModel
from fs_distributed._model.solving import check_solve_options, solve_quietly

require_extra("torch", "torch")

import torch  # noqa: E402
from torch import Tensor, distributed, nn  # noqa: E402

_DEFAULT_DECAY = 0.99


@takes(MethodOptions)
class FlyingSquidLoss(nn.Module):
    """Cross-entropy against the soft labels of a model that is learned inside the training loop.

    Call it as `loss(logits, votes)`, with votes of shape (batch, LFs), and logits of shape (batch, classes), or
    (batch,) for two classes. The logits follow the sorted classes: 0…k-1, or -1 and 1 if 0 abstains.

    Parameters
    ----------
    abstain : int or None
        The value that means no vote. NaN always does.
    window : int, optional
        How many of the last training steps to learn from.
    decay : float, optional
        Each step's weight, relative to the next one's. Default, without `window`: 0.99.
    refresh_every : int
        The label model is solved after steps 1, 2, 4… and then this often.
    reduction : str
        "mean" over the rows with a vote, "sum" or "none".
    process_group : optional
        The ranks that share their counts. Every one of them must take the same steps.
    {options}

    Attributes
    ----------
    label_model : LabelModel or None
        The current model.

    Examples
    --------
    >>> import torch
    >>> from fs_distributed.torch import FlyingSquidLoss
    >>> votes = torch.tensor(make_votes(256, [0.8] * 3).filter(like="lf_").to_numpy())
    >>> round(FlyingSquidLoss(abstain=-1)(torch.zeros(256, 2), votes).item(), 3)
    0.693
    """

    def __init__(
        self,
        *,
        abstain: int | None,
        window: int | None = None,
        decay: float | None = None,
        refresh_every: int = 16,
        reduction: str = "mean",
        process_group: Any = None,
        **options: Unpack[MethodOptions],
    ) -> None:
        super().__init__()
        check_solve_options(only(options, MethodOptions))
        if refresh_every < 1:
            raise OptionError(f"refresh_every= is a number of steps, at least 1; not {refresh_every!r}.")
        self.reduction = choice("reduction", reduction, ("mean", "sum", "none"))
        self.label_model: LabelModel | None = None
        self._abstain, self._refresh_every = abstain, refresh_every
        self._group, self._options = process_group, options
        self._window = Window(window, _DEFAULT_DECAY if window is None and decay is None else decay)
        self._pending: list[Array] = []
        self._steps = 0

    def forward(self, logits: Tensor, votes: Tensor) -> Tensor:
        if votes.ndim != 2 or logits.ndim > 2 or len(votes) != len(logits):
            raise OptionError(
                f"Logits of shape {tuple(logits.shape)} do not go with votes of shape {tuple(votes.shape)}."
            )
        logits = logits[:, None] if logits.ndim == 1 else logits
        if logits.shape[1] == 1:
            logits = torch.cat([torch.zeros_like(logits), logits], dim=1)
        # A copy, because loaders reuse their buffers; as floats, because NaN abstains.
        cells = votes.detach().to("cpu", torch.float32, copy=True).numpy()
        if self.training:
            self._observe(cells, logits.shape[1])
        model = self.label_model or self._solve(steps.count(cells, abstain=self._abstain), logits.shape[1])
        targets, n_voted = np.zeros(tuple(logits.shape)), 0
        if model is not None:
            model.vote_columns(range(cells.shape[1]))
            labels = model.scorer.label(DenseVotes(model.lfs, list(cells.T), cells))
            targets, n_voted = (labels.probabilities * (labels.n_votes > 0)).T, int(np.count_nonzero(labels.n_votes))
        soft = torch.as_tensor(targets, dtype=torch.promote_types(logits.dtype, torch.float32)).to(logits.device)
        losses = nn.functional.cross_entropy(logits.to(soft.dtype), soft, reduction="none")
        if self.reduction == "none":
            return losses
        return losses.sum() / (max(n_voted, 1) if self.reduction == "mean" else 1)

    def _observe(self, cells: Array, n_classes: int) -> None:
        self._pending.append(cells)
        self._steps += 1
        early = self._steps < self._refresh_every and self._steps.bit_count() == 1
        if not (early or self.label_model is None or self._steps % self._refresh_every == 0):
            return
        pending, self._pending = self._pending, []
        parts: list[Any] = [steps.count(np.concatenate(pending), abstain=self._abstain)]
        if distributed.is_available() and distributed.is_initialized():
            # Exact counts, merged in rank order and solved deterministically, give every rank one model.
            own, parts = parts[0], [None] * distributed.get_world_size(self._group)
            distributed.all_gather_object(parts, own, self._group)
        self._window.push(merge(parts), len(pending))
        self.label_model = self._solve(self._window.total, n_classes) or self.label_model

    def _solve(self, counts: VoteCounts, n_classes: int) -> LabelModel | None:
        classes = self._options.get("classes")
        if classes is None:
            classes = [-1, 1] if self._abstain == 0 and n_classes == 2 else range(n_classes)
        if len(classes) != n_classes:
            raise OptionError(f"The logits have {n_classes} classes, and classes= has {len(classes)}.")
        if not counts.keys:
            return None
        options: Any = {**self._options, "classes": list(classes)}
        try:
            return solve_quietly(counts, options)
        except NotEnoughDataError:  # A triplet method, before three LFs have voted.
            return solve_quietly(counts, options | {"method": "majority"})

    def get_extra_state(self) -> dict[str, Any]:
        # Only tensors and plain values, so that `torch.load(weights_only=True)` reads it.
        held = self._window.held or [(self._window.total, 0)]
        return {
            "steps": self._steps,
            "pending": [torch.tensor(cells) for cells in self._pending],
            "counts": [(_tensor(counts.to_bytes()), length) for counts, length in held],
            "model": self.label_model and _tensor(self.label_model.to_bytes()),
        }

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._steps, self._pending = state["steps"], [cells.cpu().numpy() for cells in state["pending"]]
        self._window = Window(self._window.window, self._window.decay)
        for content, length in state["counts"]:
            self._window.push(VoteCounts.from_bytes(_bytes(content), "The loss's state"), length)
        self.label_model = (
            None if state["model"] is None else LabelModel.from_bytes(_bytes(state["model"]), "The loss's state")
        )


def _tensor(content: bytes) -> Tensor:
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)


def _bytes(tensor: Tensor) -> bytes:
    return tensor.cpu().numpy().tobytes()
