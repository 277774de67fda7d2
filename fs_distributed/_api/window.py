"""The rolling sum behind the counts store, online learning and the PyTorch loss."""

from collections import deque
from collections.abc import Collection

from fs_distributed._core.counts import VoteCounts, merge
from fs_distributed._core.errors import OptionError

_NEGLIGIBLE = 1e-9


class Window:
    """The sum of the last `window` intervals, or of all, each weighed `decay` times the next."""

    def __init__(self, window: int | None = None, decay: float | None = None) -> None:
        if window is not None and decay is not None:
            raise OptionError("Pass window= or decay=, not both.")
        if window is not None and (window != int(window) or window < 1):
            raise OptionError(f"window= is a number of intervals, at least 1; not {window!r}.")
        if decay is not None and not 0 < decay <= 1:
            raise OptionError(f"decay= lies above 0 and at most at 1, such as 0.9; not {decay!r}.")
        self.window, self.decay = window, decay
        self.total = VoteCounts()
        self.held: deque[tuple[VoteCounts, int]] = deque()
        self._length = 0

    def push(self, counts: VoteCounts, length: int = 1) -> None:
        """Adds counts that span `length` intervals. What leaves is subtracted, so the window's size costs nothing."""
        self.forget(self.total.provenance.changed(counts.provenance.lf_versions))
        total = merge([self.total if self.decay is None else self.total.scaled(self.decay**length), counts])
        if self.window is not None:
            self.held.append((counts, length))
            self._length += length
            while self._length - self.held[0][1] >= self.window:
                oldest, spanned = self.held.popleft()
                total, self._length = total + oldest.scaled(-1), self._length - spanned
        self.total = total.without_faded(_NEGLIGIBLE, counts.lfs) if self.window or self.decay else total

    def forget(self, lfs: Collection[str] | None) -> None:
        """Drops what these LFs said so far, or with None everything."""
        if lfs is None or (lfs and set(self.total.lfs) <= set(lfs)):
            self.total, self.held, self._length = VoteCounts(), deque(), 0
        elif lfs:
            self.total = self.total.without(lfs)
            self.held = deque((counts.without(lfs), length) for counts, length in self.held)

    @staticmethod
    def current(total: VoteCounts, newest: VoteCounts) -> VoteCounts:
        """Without retired LFs, whose columns the newest rows lack."""
        return total if newest.long or not newest.lfs else total.select(newest.lfs)
