"""An operator for each step of an interval. Each returns a path, which is all that XCom carries."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator, Connection
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from fs_distributed._core.errors import EngineError, FlyingSquidError, OptionError, StorageError, listed
from fs_distributed._core.options import (
    CountOptions,
    HistoryOptions,
    InputOptions,
    ScheduleOptions,
    check_options,
    described,
    only,
)

if TYPE_CHECKING:
    from airflow.providers.openlineage.extractors import OperatorLineage

    from fs_distributed._jobs.history.store import CountsStore

DAY = "{{ params.get('interval') or (data_interval_start | ds if data_interval_start | default(none) else '') }}"
"""The run's parameter `interval` or else the day on which its data interval starts, which a manual run may lack."""


class IntervalOperator(BaseOperator):
    """`options` are those of the command line. `{interval}` in a path or in `where` stands for the interval's name.

    The Extra of the connection `storage_conn_id` holds fsspec's storage options.
    """

    template_fields: Sequence[str] = ("store", "interval", "options")
    template_ext: Sequence[str] = ()

    def __init__(
        self,
        *,
        store: str,
        interval: str = DAY,
        options: Mapping[str, Any] | None = None,
        storage_conn_id: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_options(options or {}, described(ScheduleOptions))
        self.store, self.interval, self.options = store, interval, dict(options or {})
        self.storage_conn_id = storage_conn_id

    def execute(self, context: Any) -> str:
        from fs_distributed._jobs.history.scheduled import for_interval
        from fs_distributed._jobs.history.store import CountsStore

        try:
            if not self.interval:
                raise OptionError("This run has no data interval. Trigger it with the parameter `interval`.")
            self.options = for_interval(self.options, self.interval)
            return self.step(CountsStore(self.store, self._storage_options()), context)
        except StorageError, EngineError:
            raise  # These can pass, so they are retried.
        except FlyingSquidError as error:
            raise AirflowFailException(str(error)) from None

    def step(self, store: CountsStore, context: Any) -> str:
        raise NotImplementedError

    def datasets(self) -> tuple[list[str], list[str]]:
        """The paths that it reads, and those that it writes."""
        return [self.store], [self.store]

    def get_openlineage_facets_on_start(self) -> OperatorLineage[Any, Any]:
        """Airflow's OpenLineage provider calls this, if it is installed."""
        from fs_distributed.airflow.lineage import lineage

        return lineage(*self.datasets())

    def _storage_options(self) -> dict[str, Any]:
        return dict(Connection.get(self.storage_conn_id).extra_dejson) if self.storage_conn_id else {}

    def _path(self, template: str) -> str:
        return template.replace("{interval}", self.interval)


class EngineOperator(IntervalOperator):
    """A step that reads the rows, on Dask.

    Without `dask_conn_id`, whose host and port are a scheduler's, Dask runs on threads in the task.
    """

    template_fields: Sequence[str] = (*IntervalOperator.template_fields, "source")

    def __init__(self, *, source: str, dask_conn_id: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.source, self.dask_conn_id = source, dask_conn_id

    def _job(self, source: str, options: dict[str, Any]) -> Any:
        from fs_distributed._jobs.job import Job

        if self.dask_conn_id and (connection := Connection.get(self.dask_conn_id)).host:
            options["scheduler"] = f"{connection.schema or 'tcp'}://{connection.host}:{connection.port or 8786}"
        return Job.open(source, options, self._storage_options())


class _KnowsLabels(IntervalOperator):
    template_fields: Sequence[str] = (*IntervalOperator.template_fields, "labels")

    def __init__(self, *, labels: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.labels = labels


class CountOperator(EngineOperator):
    """Counts the interval into the store. Skips, and with it all that follows, if there is no input."""

    def step(self, store: CountsStore, context: Any) -> str:
        from fs_distributed._jobs.history.scheduled import missing_input

        self._count(self._path(self.source), store, only(self.options, CountOptions, InputOptions), context)
        if note := missing_input(store, self.interval):
            raise AirflowSkipException(note)
        return str(store.location)

    def datasets(self) -> tuple[list[str], list[str]]:
        return [self._path(path) for path in (self.source, self.options.get("truth_table")) if path], [self.store]

    def _count(self, source: str, store: CountsStore, options: dict[str, Any], context: Any) -> None:
        from fs_distributed._jobs.history.scheduled import count_interval

        with self._job(source, options) as job:
            count_interval(job, store, self.interval)


class SolveOperator(IntervalOperator):
    """Solves the window that ends with the interval, into a candidate model."""

    def step(self, store: CountsStore, context: Any) -> str:
        from fs_distributed._jobs.history.scheduled import solve_interval

        return str(solve_interval(store, self.interval, only(self.options, HistoryOptions)))


class GateOperator(IntervalOperator):
    """Fails, without retries, if an LF has broken or the labels have jumped. Logs what only moved."""

    def step(self, store: CountsStore, context: Any) -> str:
        from fs_distributed._jobs.history.scheduled import gate_interval

        found = gate_interval(store, self.interval, only(self.options, HistoryOptions))
        for change in found.changes:
            self.log.warning("%s", change)
        if found.added:
            self.log.warning("New, and weighed by the prior and this interval alone: %s", listed(found.added))
        if found.retired:
            self.log.warning("Retired: %s", listed(found.retired))
        return str(store.location)


class LabelOperator(EngineOperator, _KnowsLabels):
    """Labels the interval with its candidate model, and replaces `labels` whole."""

    template_fields: Sequence[str] = (*EngineOperator.template_fields, "labels")

    def step(self, store: CountsStore, context: Any) -> str:
        from fs_distributed._jobs.history.scheduled import label_input, require_passed

        require_passed(store.settled(), self.interval)
        source, options = label_input(store, self.interval, self._path(self.source), self.options)
        output = self._path(self.labels)
        self._label(source, output, store, options, context)
        return output

    def datasets(self) -> tuple[list[str], list[str]]:
        return [self._path(self.source), self.store], [self._path(self.labels)]

    def _label(self, source: str, output: str, store: CountsStore, options: dict[str, Any], context: Any) -> None:
        from fs_distributed._jobs.history.scheduled import label_interval

        with self._job(source, options) as job:
            label_interval(job, store, self.interval, output)


class PublishOperator(_KnowsLabels):
    """Makes the candidate the published model, and announces it and the labels on the task's outlets."""

    def step(self, store: CountsStore, context: Any) -> str:
        from fs_distributed._jobs.history.scheduled import figures, publish_interval

        model = str(publish_interval(store, self.interval))
        self.log.info("%s", json.dumps(found := figures(store, self.interval)))
        if found["stale"]:
            self.log.warning("These published intervals are stale, and need another run: %s", found["stale"])
        for asset in self.outlets:
            context["outlet_events"][asset].extra = {
                "interval": self.interval,
                "labels": self._path(self.labels),
                "model": model,
                **{name: found.get(name) for name in ("rows", "labeled_rows", "stale")},
            }
        return model
