"""Labeling functions and the label model as scikit-learn estimators."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from fs_distributed._api import steps
from fs_distributed._api.functions.applying import apply
from fs_distributed._api.functions.loading import as_functions
from fs_distributed._core.arrays import Array, Floats
from fs_distributed._core.errors import require_extra
from fs_distributed._core.files import PathLike
from fs_distributed._core.options import PREFIX, UNSET
from fs_distributed._core.values import Abstain
from fs_distributed._core.votes.columns import Selection
from fs_distributed._core.votes.records import as_records, records_table
from fs_distributed._core.votes.tables import as_table, column_names
from fs_distributed._model.estimate import Estimator

require_extra("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin  # noqa: E402
from sklearn.utils.validation import check_is_fitted  # noqa: E402


class LabelingFunctions(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A transformer that adds the votes of LFs to a frame, or to a list of dicts.

    Parameters
    ----------
    lfs : list of functions, or path
        As for `apply`. A fitted one is pickled with their code.
    on_error : str
        With "abstain" a failing function abstains.

    Examples
    --------
    >>> from fs_distributed.sklearn import LabelingFunctions
    >>> def is_large(row):
    ...     return int(row.size > 10)
    >>> LabelingFunctions([is_large]).fit_transform([{"size": 30}])
    [{'size': 30, 'lf_is_large': 1}]
    """

    def __init__(self, lfs: Iterable[Any] | PathLike, *, on_error: str = "raise") -> None:
        self.lfs, self.on_error = lfs, on_error

    def fit(self, X: Any, y: Any = None) -> Self:
        self.functions_ = as_functions(self.lfs)
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        return apply(X, self.functions_, on_error=self.on_error)


class FlyingSquid(ClassifierMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier of votes that needs no `y`. Its `model_` is the `LabelModel`, and `transform` gives probabilities.

    Parameters
    ----------
    lfs, abstain, soft, by
        How the votes are read, as for `fit`.
    method, classes, hierarchy, on_unknown, class_balance, dependencies, prior_accuracies, fixed_accuracies
        How they are solved, as for `fit`.
    default_class, optimize
        How a class is chosen, as for `fit`.

    Examples
    --------
    >>> from fs_distributed.sklearn import FlyingSquid
    >>> FlyingSquid(abstain=-1).fit(make_votes(1000, [0.9, 0.8, 0.7])).predict([[1, 1, 0]])
    array([1])
    """

    def __init__(
        self,
        *,
        lfs: Selection = None,
        abstain: Abstain = UNSET,
        soft: Selection | Mapping[str, Any] = None,
        by: Any = None,
        method: str | Estimator = "auto",
        classes: Sequence[Any] | None = None,
        hierarchy: Mapping[Any, Sequence[Any]] | None = None,
        on_unknown: str = "raise",
        class_balance: Sequence[float] | Mapping[Any, float] | None = None,
        dependencies: Sequence[tuple[Any, Any]] | None = None,
        prior_accuracies: Mapping[Any, float] | None = None,
        fixed_accuracies: Mapping[Any, float] | None = None,
        default_class: int | str | None = None,
        optimize: str | None = None,
    ) -> None:
        for name, value in locals().items():
            if name != "self":
                setattr(self, name, value)

    def fit(self, X: Any, y: Any = None) -> Self:
        """`y` holds true labels, with null or the abstain value where there is none."""
        votes = records_table(records, ()) if (records := as_records(X)) else X
        self.model_ = steps.fit(votes, truth=None if y is None else np.asarray(y), **self.get_params(deep=False))
        self.classes_, self.n_features_in_ = np.array(self.model_.classes), len(column_names(as_table(votes)))
        return self

    def predict_proba(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self.model_.predict_proba(X)

    def transform(self, X: Any) -> Floats:
        return self.predict_proba(X)

    def predict(self, X: Any) -> Array:
        """Every row gets a class, as scikit-learn expects: on a tie or without votes, the first most probable one."""
        merits, goal = self.predict_proba(X), self.model_.decision
        return np.asarray(self.classes_[(merits * goal.slopes + goal.intercepts if goal else merits).argmax(axis=1)])

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        return np.array([f"{PREFIX}proba_{name}" for name in self.classes_], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required, tags.input_tags.allow_nan, tags.input_tags.sparse = False, True, True
        return tags
