"""Whole jobs from path to path, on either engine. The command line, spark-submit and Airflow all run these."""

import json
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pkgutil import resolve_name
from typing import Any

from fs_distributed import __version__
from fs_distributed._api import steps
from fs_distributed._api.engines import SESSIONS
from fs_distributed._api.frame import Frame
from fs_distributed._api.truth import truth_of
from fs_distributed._core.counts import VoteCounts
from fs_distributed._core.errors import NoInputError, OptionError, StorageError
from fs_distributed._core.files import Location
from fs_distributed._core.options import (
    PREFIX,
    CountOptions,
    FitOptions,
    InputOptions,
    LabelOptions,
    OutputOptions,
    PublishOptions,
    SolveOptions,
    check_options,
    choice,
    described,
    only,
)
from fs_distributed._core.votes.columns import matching, select_columns
from fs_distributed._jobs.session import CATALOG, Progress, Session, Target
from fs_distributed._jobs.tables.formats import FileKind
from fs_distributed._jobs.tables.listing import Listing, list_files, list_snapshot, no_rows_error
from fs_distributed._jobs.tables.logs.finding import catalog_snapshot
from fs_distributed._jobs.tables.logs.snapshot import Snapshot
from fs_distributed._jobs.tables.publish import check_file_target, scratch_folder
from fs_distributed._jobs.tables.record import read_record
from fs_distributed._jobs.tables.where import Where
from fs_distributed._jobs.tables.writers import Writer, Written
from fs_distributed._jobs.targets import table_target
from fs_distributed._jobs.truth_table import read_here
from fs_distributed._model.model import LabelModel
from fs_distributed._model.solving import check_solve_options, solve_quietly


@dataclass
class Outcome:
    counts: VoteCounts | None = None
    model: LabelModel | None = None
    written: Written | None = None
    failures: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    """One source and its options, in an open session."""

    session: Session
    source: str
    options: Mapping[str, Any]
    outcome: Outcome = field(default_factory=Outcome)
    listings: list[Listing] = field(default_factory=list)
    """The source's files, as they were when the job began to read them."""
    unwanted: list[Any] = field(default_factory=list)
    """The source's columns that the option `columns` leaves out of the output."""

    @classmethod
    @contextmanager
    def open(
        cls,
        source: object,
        options: Mapping[str, Any],
        storage_options: dict[str, Any] | None = None,
        progress: Progress | None = None,
    ) -> Iterator[Job]:
        check_options(options, described(LabelOptions, InputOptions, PublishOptions))
        check_solve_options(only(options, SolveOptions))
        open_session = resolve_name(SESSIONS[choice("engine", options.get("engine", "dask"), SESSIONS)])
        with open_session(options.get("scheduler"), storage_options, progress) as session:
            job = cls(session, str(source), options)
            try:
                yield job
            except Exception:
                job.check_unchanged()  # A file that is replaced mid-way fails in ways that would not name the cause.
                raise

    def check_unchanged(self) -> None:
        for listing in self.listings:
            listing.check_unchanged()

    def file_target(self, path: object) -> Location:
        """Where a model, counts or a report may be written."""
        target = self.session.locate(str(path))
        check_file_target(target, self._inputs(), self.options.get("overwrite", False))
        return target

    def table_target(self, output: object, *inputs: object) -> AbstractContextManager[Target]:
        return table_target(self.session, str(output), self.source, self._inputs(*inputs), self.options)

    def write_file(self, target: Location, content: bytes) -> None:
        target.write(content, overwrite=self.options.get("overwrite", False))

    def _inputs(self, *others: object) -> list[Location]:
        paths = [self.source, self.options.get("functions"), self.options.get("truth_table"), *others]
        places = [self.session.locate(str(path)) for path in paths if path and not str(path).startswith(CATALOG)]
        if not self.source.startswith(CATALOG):
            return places
        name, session = self.source.removeprefix(CATALOG), self.session
        return places + (session.catalog.folders(name) if session.catalog else [self._catalog_snapshot.root])

    @cached_property
    def _where(self) -> Where | None:
        if (text := self.options.get("where")) is None:
            return None
        from fs_distributed._jobs.tables.where.parser import parse_where  # It loads sqlglot.

        return parse_where(text)

    @cached_property
    def _catalog_snapshot(self) -> Snapshot:
        return catalog_snapshot(self.source.removeprefix(CATALOG), self.session.storage_options, self._where)

    def _listing(self) -> Listing:
        if self.source.startswith(CATALOG):
            return list_snapshot(self._catalog_snapshot, self._where)
        return list_files(self.session.locate(self.source), self.options.get("input_format"), self._where)

    @cached_property
    def step_options(self) -> Mapping[str, Any]:
        """The options, with the table of true labels in place of its path."""
        if (path := self.options.get("truth_table")) is None:
            return self.options
        labels = Job(self.session, str(path), {})
        # The options for reading text are the input's, if it is text.
        is_text = any(listing.format != "parquet" for listing in self.listings)
        try:
            if labels.source.startswith(CATALOG) and self.session.catalog:
                return {**self.options, "truth_table": labels.read()}
            table = read_here(labels._listing(), {} if is_text else only(self.options, InputOptions))
        except NoInputError as error:  # A schedule would take this for a day without votes.
            raise StorageError(f"The true labels cannot be read. {error}") from None
        return {**self.options, "truth_table": table}

    def source_record(self) -> dict[str, Any]:
        """What made the source, if a job did."""
        if self.source.startswith(CATALOG) and self.session.catalog:
            return self.session.catalog.record(self.source.removeprefix(CATALOG))
        is_named = self.source.startswith(CATALOG)
        return read_record(self._catalog_snapshot.root if is_named else self.session.locate(self.source))

    def load_model(self, path: object) -> LabelModel:
        return LabelModel.load(self.session.locate(str(path)))

    def read(self) -> Frame:
        """The source, lazily, with the votes of `functions` if there are any."""
        self.session.announce("Reading")
        if self.source.startswith(CATALOG) and self.session.catalog:
            frame = self.session.catalog.read(self.source.removeprefix(CATALOG), self._where)
        else:
            self.listings.append(self._listing())
            frame = self.session.read(self.listings[-1], only(self.options, InputOptions))
        self.unwanted[:] = self._unwanted(frame.columns)
        if (file := self.options.get("functions")) is None:
            return frame
        from fs_distributed._api.functions.applying import apply  # It loads pandas.

        voted: Frame = apply(frame, self.session.locate(file), on_error=self.options.get("on_error", "raise"))
        return voted

    def _unwanted(self, available: list[Any]) -> list[Any]:
        if (wanted := self.options.get("columns")) is None:
            return []
        keys = matching(available, self.options.get("partition_by") or [])
        kept = {*select_columns(available, wanted, "columns"), *keys}
        return [name for name in available if name not in kept]

    def kept(self, frame: Frame) -> Frame:
        """The engines then read only these columns, and the votes."""
        return frame.select([name for name in frame.columns if name not in self.unwanted]) if self.unwanted else frame

    def staged(self, frame: Frame, scratch: Location) -> Frame:
        """Writes out the votes of `functions`, so that each runs once on a row however many passes follow."""
        if self.options.get("functions") is None:
            return frame
        from fs_distributed._api.functions.applying import failures

        self.session.announce("Applying labeling functions")
        if not self.session.write(frame, scratch / "votes", Writer(FileKind("parquet"))).rows:
            raise no_rows_error(self.source, self._where)
        frame = self.session.read(list_files(scratch / "votes"), {})
        if self.options.get("on_error") == "abstain":
            self.outcome.failures = failures(frame)
        return frame

    def count(self, frame: Frame, method: object = None) -> VoteCounts:
        self.session.announce("Counting")
        counts = self.outcome.counts = steps.count_for(frame, {**self.step_options, "method": method})
        self.check_unchanged()
        if not counts.n_rows:
            raise no_rows_error(self.source, self._where)
        return counts

    def fit(self, frame: Frame) -> LabelModel:
        self._check_fit(frame)
        counts = self.count(frame, self.options.get("method", "auto"))
        self.outcome.model = solve_quietly(counts, only(self.options, SolveOptions))
        return self.outcome.model

    def _check_fit(self, frame: Frame) -> None:
        check_solve_options(only(self.options, SolveOptions), truth_of(frame, self.step_options) is not None)

    def read_with_model(self, model: object, scratch: Location, labels: bool = False) -> tuple[Frame, LabelModel]:
        """The source, ready for another pass, and the model in this file or else a fit. Cheap checks come first."""
        if model is not None:
            steps.refuse_solve_options(self.options)
            self.outcome.model = self.load_model(model)
        frame = self.read()
        if labels:
            steps.check_output(frame, self.options)
        if model is None:
            self._check_fit(frame)
        frame = self.staged(frame, scratch)
        return frame, self.outcome.model or self.fit(frame)

    @contextmanager
    def votes(self, beside: Location, twice: bool = False) -> Iterator[Frame]:
        """The source. It is staged to count the LFs' failures, or to be read `twice` by workers on this machine."""
        is_here = self.options.get("engine", "dask") == "dask" and not self.options.get("scheduler")
        if self.options.get("on_error") != "abstain" and not (twice and is_here and self.options.get("functions")):
            yield self.read()
            return
        with scratch_folder(beside) as scratch:
            yield self.staged(self.read(), scratch)

    def apply(self, output: object) -> Outcome:
        if self.options.get("functions") is None:
            raise OptionError("apply needs --functions, a Python file of labeling functions.")
        with self.table_target(output) as target:
            frame = self.read()
            if self.options.get("on_error") == "abstain":
                frame = self.staged(frame, target.scratch)
            self.session.announce("Writing")
            self.outcome.written = target.publish(self.kept(frame), None, self.record)
        return self.outcome

    def label(self, output: object, model: object = None, save_model: object = None) -> Outcome:
        session, options = self.session, self.options
        model_target = None if save_model is None else self.file_target(save_model)
        with self.table_target(output, model, save_model) as target:
            frame, fitted = self.read_with_model(model, target.scratch, labels=True)
            target.check_size(self.outcome.counts.n_rows if self.outcome.counts else 0, 0)
            session.announce("Labeling")
            labeled = steps.label(frame, model=fitted, **only(options, CountOptions, OutputOptions))
            with ExitStack() as saving:

                def record(written: Written) -> str:
                    # The model is written before the output appears, and takes its own name just after.
                    if model_target:
                        saving.enter_context(model_target.drafted(fitted.to_bytes(), options.get("overwrite", False)))
                    return self.record(written)

                self.outcome.written = target.publish(
                    self.kept(labeled), options.get("prefix", PREFIX) + "label", record
                )
        return self.outcome

    def record(self, written: Written) -> str:
        """The last checks before an output appears, and the record of what made it.

        It has no time, so that a rerun changes nothing, and no path, which can hold a secret.
        """
        self.check_unchanged()
        if (counts := self.outcome.counts) and counts.n_rows != written.rows:
            raise StorageError(
                f"{self.source} changed while the job read it: {counts.n_rows:,} rows were fitted and "
                f"{written.rows:,} labeled, so nothing was written. Run it again."
            )
        if not written.rows:
            raise no_rows_error(self.source, self._where)
        model, options = self.outcome.model, only(self.options, FitOptions, OutputOptions)
        record = {
            "fs_distributed": __version__,
            "rows": written.rows,
            "labeled_rows": written.labeled,
            "options": {name: value for name, value in options.items() if name != "truth_table"},
            "lf_failures": self.outcome.failures,
            "model_file": model and json.loads(model.to_bytes()),
        }
        if self._where:
            record["where"] = self.options["where"]
        if self.listings and (snapshot := self.listings[-1].snapshot) and snapshot.record:
            record["snapshot"] = snapshot.record
        return json.dumps(record, default=repr)
