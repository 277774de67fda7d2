"""How two models differ."""

from math import isnan, nan
from typing import Any

from fs_distributed._model.model import LabelModel

_MOVED = {"coverage": 0.01, "accuracy": 0.01, "weight": 0.1}


def compare_models(a: LabelModel, b: LabelModel) -> dict[str, Any]:
    before, after = ({row["lf"]: row for row in model.summary_rows()} for model in (a, b))
    recoded, lfs = a.provenance.changed(b.provenance.lf_versions), []
    for lf in before | after:
        pairs = {name: [side.get(lf, {}).get(name, nan) for side in (before, after)] for name in _MOVED}
        moved = any(abs(x - y) >= _MOVED[name] or isnan(x) != isnan(y) for name, (x, y) in pairs.items())
        changes = {"added": lf not in before, "removed": lf not in after, "other code": lf in recoded, "moved": moved}
        if change := next((name for name, holds in changes.items() if holds), None):
            figures = {f"{name}_{side}": x for name, pair in pairs.items() for side, x in zip("ab", pair, strict=True)}
            lfs.append({"lf": lf, "change": change, **figures})
    first, second = _settings(a), _settings(b)
    differing = [name for name in first | second if first.get(name) != second.get(name)]
    return {"lfs": lfs, "settings": {name: [first.get(name), second.get(name)] for name in differing}}


def _settings(model: LabelModel) -> dict[str, Any]:
    made = {name: value for name, value in model.provenance.figures().items() if name not in ("options", "lf_versions")}
    fitted = {"method": model.method, "fitted_rows": model.n_rows, "classes": model.classes}
    return made | model.provenance.options | fitted | {"class_balance": model.class_balance.round(3).tolist()}
