"""A range of days through the five scheduled steps, without a scheduler."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from fs_distributed._core.errors import EngineError, FlyingSquidError, OptionError
from fs_distributed._core.options import CountOptions, HistoryOptions, InputOptions, only
from fs_distributed._jobs.history import scheduled
from fs_distributed._jobs.history.store import CountsStore, settings_of
from fs_distributed._jobs.job import Job

_INTERVAL = "{interval}"


def days_between(first: str, last: str) -> list[str]:
    try:
        start, end = date.fromisoformat(first), date.fromisoformat(last)
    except ValueError:
        raise OptionError(f"--from and --to take days such as 2027-01-31; not {first!r} and {last!r}.") from None
    if end < start:
        raise OptionError(f"--to {last} lies before --from {first}.")
    return [str(start + timedelta(day)) for day in range((end - start).days + 1)]


@dataclass(frozen=True)
class Backfill:
    source: str
    labels: str
    store: CountsStore
    options: Mapping[str, Any]

    def __post_init__(self) -> None:
        settings_of(only(self.options, HistoryOptions))
        if _INTERVAL not in self.source + (self.options.get("where") or ""):
            raise OptionError(f"Every day would read the same rows. Put {_INTERVAL} into INPUT or --where.")
        if _INTERVAL not in self.labels and not self.options.get("partition_by"):
            raise OptionError(f"Each day would replace the last. Put {_INTERVAL} into OUTPUT, or pass --partition-by.")

    def run(self, days: list[str]) -> Iterator[dict[str, Any]]:
        """A day that fails costs that day alone. Without an engine, all would."""
        for day in days:
            try:
                yield {"interval": day, **self._day(day)}
            except EngineError:
                raise
            except FlyingSquidError as error:
                yield {"interval": day, "status": "failed", "reason": str(error)}

    def _day(self, day: str) -> dict[str, Any]:
        store, options = self.store, scheduled.for_interval(self.options, day)
        source, labels = (path.replace(_INTERVAL, day) for path in (self.source, self.labels))
        with Job.open(source, only(options, CountOptions, InputOptions)) as job:
            scheduled.count_interval(job, store, day)
        if note := scheduled.missing_input(store, day):
            return {"status": "no input", "reason": note}
        scheduled.solve_interval(store, day, only(options, HistoryOptions))
        scheduled.gate_interval(store, day, only(options, HistoryOptions))
        with Job.open(*scheduled.label_input(store, day, source, options)) as job:
            scheduled.label_interval(job, store, day, labels)
        scheduled.publish_interval(store, day)
        return {"status": "published", "reason": ""}
