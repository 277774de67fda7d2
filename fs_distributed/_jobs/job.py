"""Whole jobs from path to path, on either engine. The command line, spark-submit and Airflow all run these."""

import json
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from pkgutil import resolve_name
from typing import Any

from fs_distributed import __version__
from fs_distributed._api import steps
from fs_distributed._api.engines import SESSIONS
from fs_distributed._api.frame import Frame
from fs_distributed._api.truth import truth_of
from fs_distributed._core.counts import VoteCounts
from fs_distributed._core.errors import (
    LabelingFunctionError,
    NoInputError,
    OptionError,
    StorageError,
    listed,
    without_secrets,
)
from fs_distributed._core.files import Location
from fs_distributed._core.options import (
    PREFIX,
    CountOptions,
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
from fs_distributed._core.provenance import given_options
from fs_distributed._core.votes.columns import matching, select_columns
from fs_distributed._jobs.session import CATALOG, Progress, Session, Target
from fs_distributed._jobs.source import Source
from fs_distributed._jobs.tables.formats import FileKind
from fs_distributed._jobs.tables.listing import list_files, no_rows_error
from fs_distributed._jobs.tables.publish import check_file_target, scratch_folder
from fs_distributed._jobs.tables.writers import Writer, Written
from fs_distributed._jobs.targets import table_target
from fs_distributed._jobs.truth_table import read_here
from fs_distributed._model.model import LabelModel
from fs_distributed._model.solving import check_solve_options, solve_quietly

_MIXED = " ≠ "
"""Joins the versions of an LF whose votes are not all of one."""


@dataclass
class Outcome:
    counts: VoteCounts | None = None
    model: LabelModel | None = None
    written: Written | None = None
    failures: dict[str, int] = field(default_factory=dict)
    reused: list[str] = field(default_factory=list)
    """The LFs whose stored votes stood."""


@dataclass(frozen=True)
class Job:
    """One source and its options, in an open session."""

    session: Session
    source: Source
    options: Mapping[str, Any]
    outcome: Outcome = field(default_factory=Outcome)
    noted: dict[str, Any] = field(default_factory=dict)
    """More for the output's record."""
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
            job = cls(session, Source(session, str(source), options), options)
            try:
                yield job
            except Exception:
                job.check_unchanged()  # A file that is replaced mid-way fails in ways that would not name the cause.
                raise

    @property
    def runs_here(self) -> bool:
        return self.options.get("engine", "dask") == "dask" and not self.options.get("scheduler")

    def check_unchanged(self) -> None:
        if listing := self.source.listed:
            listing.check_unchanged()

    def file_target(self, path: object) -> Location:
        """Where a model, counts or a report may be written."""
        target = self.session.locate(str(path))
        check_file_target(target, self._inputs(), self.options.get("overwrite", False))
        return target

    def table_target(self, output: object, *inputs: object) -> AbstractContextManager[Target]:
        return table_target(self.session, str(output), self.source.path, self._inputs(*inputs), self.options)

    def write_file(self, target: Location, content: bytes) -> None:
        target.write(content, overwrite=self.options.get("overwrite", False))

    def _inputs(self, *others: object) -> list[Location]:
        paths = [self.options.get("functions"), self.options.get("truth_table"), *others]
        places = [self.session.locate(str(path)) for path in paths if path and not str(path).startswith(CATALOG)]
        return [*self.source.folders(), *places]

    @cached_property
    def step_options(self) -> Mapping[str, Any]:
        """The options, with the table of true labels in place of its path."""
        if (path := self.options.get("truth_table")) is None:
            return self.options
        labels = Source(self.session, str(path), {})
        # The options for reading text are the input's, if it is text.
        is_text = self.source.listed and self.source.listed.format != "parquet"
        try:
            if labels.catalog:
                return {**self.options, "truth_table": labels.read()}
            table = read_here(labels.listing, {} if is_text else only(self.options, InputOptions))
        except NoInputError as error:  # A schedule would take this for a day without votes.
            raise StorageError(f"The true labels cannot be read. {error}") from None
        return {**self.options, "truth_table": table}

    def load_model(self, path: object) -> LabelModel:
        return LabelModel.load(self.session.locate(str(path)))

    def read(self) -> Frame:
        """The source, lazily, with the votes of `functions` if there are any."""
        self.session.announce("Reading")
        frame = self.source.read()
        stored = {lf: versions for lf, versions in self.source.lf_versions().items() if lf in frame.columns}
        if (file := self.options.get("functions")) is None:
            frame.lf_versions = {lf: _MIXED.join(sorted(filter(None, versions))) for lf, versions in stored.items()}
            self.unwanted[:] = self._unwanted(frame.columns)
        else:
            frame.lf_versions = {lf: _MIXED.join(sorted(map(str, versions))) for lf, versions in stored.items()}
            self.unwanted[:] = [name for name in self._unwanted(frame.columns) if name not in stored]
            frame, stored = self._with_votes(frame, self.session.locate(file)), {}
        # A later job may reuse votes on the word of this record, so it leaves out what is known of some rows only.
        self.noted["lf_versions"] = {lf: one for lf, one in frame.lf_versions.items() if None not in stored.get(lf, ())}
        return frame

    def _with_votes(self, frame: Frame, file: Location) -> Frame:
        from fs_distributed._api.functions.applying import add_votes, without_stale_votes  # These load pandas.
        from fs_distributed._api.functions.loading import load_functions

        self.session.on_workers((functions := load_functions(file)).check)
        frame, due = without_stale_votes(frame, functions)
        self.outcome.reused = list(frame.lf_versions)
        return add_votes(frame, due, self.options.get("on_error", "raise"))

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
            raise no_rows_error(self.source.path, self.source.where)
        frame = self.read_votes(scratch / "votes")
        if self.options.get("on_error") == "abstain":
            self.outcome.failures = failures(frame)
        return frame

    def read_votes(self, folder: Location) -> Frame:
        """Those that this job wrote."""
        frame = self.session.read(list_files(folder), {})
        frame.lf_versions = self.noted["lf_versions"]
        return frame

    def count(self, frame: Frame, method: object = None) -> VoteCounts:
        self.session.announce("Counting")
        counts = steps.count_for(frame, {**self.step_options, "method": method})
        self.check_unchanged()
        if not counts.n_rows:
            raise no_rows_error(self.source.path, self.source.where)
        if mixed := [lf for lf in counts.lfs if _MIXED in frame.lf_versions.get(lf, "")]:
            raise LabelingFunctionError(
                f"{self.source.path} holds the votes of several versions of {listed(mixed)}. Run one version over "
                "it with --functions, or choose the partitions of one with --where."
            )
        given = self._given(CountOptions, InputOptions)
        provenance = replace(counts.provenance, inputs=(self.source.figures(),), options=given)
        self.outcome.counts = replace(counts, provenance=provenance)
        return self.outcome.counts

    def _given(self, *groups: type) -> dict[str, Any]:
        """The options that bear on the result."""
        given = given_options(self.options, described(*groups))
        kept = (name for name in given if name not in ("engine", "scheduler", "overwrite", "where"))
        return {name: without_secrets(given[name]) if isinstance(given[name], str) else given[name] for name in kept}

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
            self.noted.setdefault("model", without_secrets(str(self.session.locate(str(model)))))
        frame = self.read()
        if self.outcome.model:
            self.outcome.model.check_versions(frame.lf_versions, chosen=self.options.get("lfs") is not None)
        if labels:
            steps.check_output(frame, self.options)
        if model is None:
            self._check_fit(frame)
        frame = self.staged(frame, scratch)
        return frame, self.outcome.model or self.fit(frame)

    @contextmanager
    def votes(self, beside: Location, twice: bool = False) -> Iterator[Frame]:
        """The source. It is staged to count the LFs' failures, or to be read `twice` by workers on this machine."""
        if self.options.get("on_error") != "abstain" and not (
            twice and self.runs_here and self.options.get("functions")
        ):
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
            labeled = steps.label(
                session.for_target(frame, target), model=fitted, **only(options, CountOptions, OutputOptions)
            )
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
        """The last checks before an output appears, and the record of what made it."""
        self.check_unchanged()
        if (counts := self.outcome.counts) and counts.n_rows != written.rows:
            raise StorageError(
                f"{self.source.path} changed while the job read it: {counts.n_rows:,} rows were fitted and "
                f"{written.rows:,} labeled, so nothing was written. Run it again."
            )
        if not written.rows:
            raise no_rows_error(self.source.path, self.source.where)
        record = {
            "fs_distributed": __version__,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            **self.source.figures(),
            **self.noted,
            "rows": written.rows,
            "labeled_rows": written.labeled,
            "options": self.noted.get("options", {}) | self._given(LabelOptions, InputOptions, PublishOptions),
            "lf_failures": self.outcome.failures,
            "model_file": self.outcome.model and json.loads(self.outcome.model.to_bytes()),
        }
        return json.dumps(record)
