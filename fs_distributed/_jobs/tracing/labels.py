"""How the labels of two tables differ. Neither reaches the driver, and their rows may be in any order."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa

from fs_distributed._api.frame import Frame, merge_counters, merge_mappings
from fs_distributed._core.errors import ColumnError
from fs_distributed._core.files import Location
from fs_distributed._core.votes.columns import ERRORS, find_columns, is_vote_name
from fs_distributed._jobs.session import Session
from fs_distributed._jobs.tables.formats import FileKind
from fs_distributed._jobs.tables.listing import list_files
from fs_distributed._jobs.tables.writers import Writer

_KEYED = pa.schema({"key": pa.int64(), "label": pa.string(), "is_b": pa.bool_()})
_EXAMPLES = 5


class Labeled(NamedTuple):
    frame: Frame
    prefix: str
    lfs: Sequence[str]

    @property
    def label(self) -> str:
        return str(find_columns(self.frame.columns, [self.prefix + "label"], "diff compares")[0])

    @property
    def input_columns(self) -> list[str]:
        """Those before the labels, which come last but for the keys of partitions."""
        at = self.frame.columns.index(self.label)
        rest = [name for name in self.frame.columns[at:] if not name.startswith(self.prefix)]
        return [name for name in [*self.frame.columns[:at], *rest] if name != ERRORS]


@dataclass
class _Tally:
    rows: Counter[str] = field(default_factory=Counter)
    changes: Counter[tuple[str | None, str | None]] = field(default_factory=Counter)
    examples: list[int] = field(default_factory=list)


def compare_labels(
    session: Session, a: Labeled, b: Labeled, key: Sequence[str] | None, scratch: Location
) -> dict[str, Any]:
    """Without `key`, rows are matched by the columns that both have, less the LFs whose votes differ."""
    in_b, voting = set(b.input_columns), {*a.lfs, *b.lfs}
    shared = [name for name in a.input_columns if name in in_b]
    lfs = [name for name in shared if name in voting or is_vote_name(name)]
    first, second = (
        side.frame.reduce(lfs, _checksums, merge_counters) if lfs and not key else Counter() for side in (a, b)
    )
    columns = key or [name for name in shared if first[name] == second[name]]
    if not columns:
        raise ColumnError("The tables share no column by which their rows could be matched. Keep an id in both.")
    keys = [find_columns(side.frame.columns, columns, "--key names") for side in (a, b)]
    for side, own, name in zip((a, b), keys, "ab", strict=True):
        step = partial(_keyed, own, side.label, name == "b")
        keyed = side.frame.map_partitions([*own, side.label], step, _KEYED, [])
        session.write(keyed, scratch / "keys" / name, Writer(FileKind("parquet")))
    tally = session.read(list_files(scratch / "keys"), {}).shuffle(["key"]).reduce(_KEYED.names, _match, _merge)
    found = [
        side.frame.reduce(list({*own, *lfs, side.label}), partial(_rows, own, tally.examples), merge_mappings)
        for side, own in zip((a, b), keys, strict=True)
        if tally.examples
    ]
    examples = [
        {
            "row": {name: before[name] for name in [name for name in keys[0] if name not in lfs] or keys[0]},
            "labels": [before[a.label], after[b.label]],
            "votes": {lf: [before[lf], after[lf]] for lf in lfs if before[lf] != after[lf]},
        }
        for before, after in ((found[0][one], found[1][one]) for one in tally.examples)
    ]
    changes = [{"a": old, "b": new, "rows": n} for (old, new), n in tally.changes.most_common()]
    rows = {name: tally.rows[name] for name in ("matched", "only_in_a", "only_in_b", "ambiguous")}
    return {"key": keys[0], **rows, "changed": tally.changes.total(), "changes": changes, "examples": examples}


def _text(part: pa.Table) -> pl.DataFrame:
    """As a CSV file would hold it, so that a change of format or of integer width is no difference."""
    cells = {
        name: pl.Series([None if cell is None else str(cell) for cell in column.to_pylist()], dtype=pl.String)
        if pa.types.is_nested(column.type) or "binary" in str(column.type)
        else pl.Series(column).cast(pl.String).replace("", None)
        for name, column in zip(part.column_names, part.columns, strict=True)
    }
    return pl.DataFrame(cells)


def _hashes(text: pl.DataFrame) -> pl.Series:
    return text.hash_rows().reinterpret(signed=True)


def _checksums(part: pa.Table) -> Counter[str]:
    return Counter({column.name: int((column.hash() // 2**32).sum()) for column in _text(part)})


def _keyed(key: Sequence[str], label: str, is_b: bool, part: pa.Table) -> pa.Table:
    columns = _hashes(_text(part.select(key))), _text(part.select([label]))[label]
    return pa.table([*(column.to_arrow() for column in columns), pa.repeat(is_b, len(part))], _KEYED.names).cast(_KEYED)


def _match(part: pa.Table) -> _Tally:
    """Among rows with one key, those with the same label are taken for each other first."""
    rows, is_b = pl.DataFrame(part).cast({"label": pl.String}), pl.col("is_b")
    sides = rows.group_by("key", "label").agg(n_a=(~is_b).sum().cast(int), n_b=is_b.sum().cast(int))
    n_same = sides.select(pl.min_horizontal("n_a", "n_b").sum()).item()
    surplus = pl.col("n_a") - pl.col("n_b")
    left, right = (
        sides.filter(more > 0)
        .select("key", "label", copy=pl.int_ranges(more))
        .explode("copy")
        .sort("key", "label")
        .with_columns(copy=pl.int_range(pl.len()).over("key"))
        for more in (surplus, -surplus)
    )
    changed = left.join(right, on=["key", "copy"])
    totals = {
        "matched": n_same + len(changed),
        "only_in_a": len(left) - len(changed),
        "only_in_b": len(right) - len(changed),
    }
    mixed = sides.filter((pl.col("n_a") > 0).sum().over("key") > 1)
    return _Tally(
        Counter(totals | {"ambiguous": int(mixed["n_a"].sum())}),
        Counter({(old, new): n for old, new, n in changed.group_by("label", "label_right").len().iter_rows()}),
        changed.join(mixed, on="key", how="anti")["key"].unique().sort().head(_EXAMPLES).to_list(),
    )


def _merge(parts: list[_Tally]) -> _Tally:
    examples = sorted(key for part in parts for key in part.examples)[:_EXAMPLES]
    return _Tally(
        merge_counters([part.rows for part in parts]), merge_counters([part.changes for part in parts]), examples
    )


def _rows(key: Sequence[str], wanted: Iterable[int], part: pa.Table) -> dict[int, dict[str, Any]]:
    chosen = (hashes := _hashes(_text(part.select(key)))).is_in(list(wanted))
    return dict(zip(hashes.filter(chosen), _text(part.filter(chosen.to_arrow())).to_dicts(), strict=True))
