"""What made counts or a model: the inputs, the options, the versions of the LFs and the release."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from os import PathLike
from typing import Any

from fs_distributed._core.errors import LabelingFunctionError, listed
from fs_distributed._core.options import Option

type Versions = Mapping[str, str]
"""By the LF's column. An LF whose version is not known is left out, and goes with any."""

RELEASE = "0.1.0"
_MAX_INPUTS = 100
"""So that a sum over all history does not grow by the day."""


@dataclass(frozen=True)
class Provenance:
    """What made counts or a model. A file of an earlier release has none of it.

    Attributes
    ----------
    release : str
        That of this package.
    inputs : tuple of dict
        Each table that a job read, up to a hundred: its path, files, bytes, `where` and snapshot.
    intervals : tuple of str
        Those of a store's window.
    options : dict
        Those that were given.
    lf_versions : dict of str to str
        The version of each LF that `apply` ran.
    """

    release: str = ""
    inputs: tuple[dict[str, Any], ...] = ()
    intervals: tuple[str, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    lf_versions: dict[str, str] = field(default_factory=dict)

    def figures(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value}

    def changed(self, versions: Versions) -> list[str]:
        return [lf for lf, version in self.lf_versions.items() if versions.get(lf, version) != version]

    def without(self, lfs: Collection[str]) -> Provenance:
        return replace(self, lf_versions={lf: version for lf, version in self.lf_versions.items() if lf not in lfs})


def merge_provenance(parts: Sequence[Provenance], lfs: Collection[str]) -> Provenance:
    if all(part == parts[0] for part in parts):
        return parts[0]
    versions: dict[str, str] = {}
    for part in parts:
        if changed := [lf for lf in part.changed(versions) if lf in lfs]:
            raise LabelingFunctionError(
                f"These counts are of different versions of {listed(changed)}, and cannot be added. Count again with "
                "one version, or put them into a CountsStore, which keeps versions apart."
            )
        versions |= part.lf_versions
    inputs = {json.dumps(one): one for part in parts for one in part.inputs}
    return Provenance(
        release=max(part.release for part in parts),
        inputs=tuple(inputs[text] for text in sorted(inputs)[-_MAX_INPUTS:]),
        options={name: value for part in parts for name, value in part.options.items()},
        lf_versions=versions,
    )


def given_options(options: Mapping[str, Any], known: Mapping[str, Option]) -> dict[str, Any]:
    """Those that are not at their default, as JSON data. A table of true labels is no option to keep."""
    kept = {name: value for name, value in options.items() if name in known and value is not known[name].default}
    kept |= {name: "(in memory)" for name in {"truth", "truth_table"} & kept.keys() if not _is_scalar(kept[name])}
    return {name: plain for name, value in kept.items() if (plain := _plain(value)) != known[name].default}


def _is_scalar(value: Any) -> bool:
    return value is None or isinstance(value, str | Real | PathLike)


def _plain(value: Any) -> Any:
    if isinstance(value, PathLike):
        return str(value)
    if hasattr(value, "items"):
        return {str(key): _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if isinstance(value, Collection) and not isinstance(value, str):
        return [_plain(item) for item in (sorted(value, key=str) if isinstance(value, set) else value)]
    if _is_scalar(value):
        return value if value == value else None
    return getattr(value, "__name__", type(value).__name__)
