"""Options as command-line text, and back. Lists and mappings may always be written as JSON."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from fs_distributed._core.errors import OptionError
from fs_distributed._core.options import UNSET

_STRUCTURED = ("A,B", "A:B,C:D", "SHARES", "LF=P,...", "P=A|B,...")
_NAMES = ("lfs", "columns", "partition_by", "truth_key", "soft")
"""One name alone may hold a comma."""


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def parse(name: str, form: str, text: Any) -> Any:
    if form not in _STRUCTURED:
        return text
    if text.startswith(("[", "{")):
        with suppress(ValueError):
            return json.loads(text)
    items = [item.strip() for item in text.split(",")]
    try:
        if form == "A,B":
            return items
        if form == "A:B,C:D":
            return [tuple(item.split(":")) for item in items]
        if form == "P=A|B,...":
            return {parent: below.split("|") for parent, below in (item.split("=", 1) for item in items)}
        if form == "SHARES" and "=" not in text:
            return [float(item) for item in items]
        return {key: float(number) for key, number in (item.rsplit("=", 1) for item in items)}
    except ValueError:
        example = {"SHARES": "0.9,0.1 or ham=0.9,spam=0.1", "LF=P,...": "lf_a=0.9,lf_b=0.7"}.get(form, "pet=cat|dog")
        raise OptionError(f"{flag(name)} is written like {example}, not {text!r}.") from None


def to_arguments(options: Mapping[str, Any]) -> list[str]:
    """One argument an option, for a list of arguments that no shell sees."""
    arguments = []
    for name, value in options.items():
        if name in ("probabilities", "overwrite", "spans", "multilabel"):
            arguments.append(flag(name if value else f"no_{name}"))
        elif value is None:
            arguments += ["--abstain="] * (name == "abstain")
        elif value is not UNSET:
            value = [value] if name in _NAMES and isinstance(value, str) else value
            arguments.append(f"{flag(name)}={value if isinstance(value, str) else json.dumps(value)}")
    return arguments
