"""jaxsurr's models as scikit-learn estimators. This module needs the `sklearn` extra."""

from collections.abc import Callable
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxsurr import _checks as checks
from jaxsurr import _default, classification
from jaxsurr._model.base import Fitted
from jaxsurr._model.prediction import predict, predict_mean

__all__ = ["Regressor", "Classifier"]


def _kept(estimator: BaseEstimator, model: Fitted) -> Any:
    """A model with the names of the features. Its arrays are NumPy's, which no unpickling cuts to float32."""
    names = model.schema.names or tuple(getattr(estimator, "feature_names_in_", ())) or None
    return jax.device_get(model.replace(schema=model.schema._replace(names=names)))


def _training(estimator: BaseEstimator, X: Any, y: ArrayLike, **options: Any) -> tuple[Any, Any]:
    """X and y as scikit-learn checks them. A table with a space, given or inferred, is left to the fit."""
    has_space = checks.space_of(X, (estimator.options or {}).get("space")) is not None
    return validate_data(estimator, X, y, skip_check_array=has_space, ensure_min_samples=2, **options)


def _points(estimator: BaseEstimator, X: ArrayLike) -> np.ndarray:
    check_is_fitted(estimator)
    return validate_data(estimator, X, reset=False, skip_check_array=estimator.model_.space is not None)


class Regressor(RegressorMixin, BaseEstimator):
    """A surrogate as a scikit-learn regressor, with one output or several.

    Args:
        method: the function that fits, such as `js.kriging.fit`. None is `js.fit`.
        options: its further arguments, such as `{"noise": 0.0}` or `{"space": space}`.

    After `fit`, `model_` is the model itself, for `js.loo`, `js.sobol_indices` and the rest.

    Examples:
        >>> mean, std = js.sklearn.Regressor().fit(x, y).predict(x_new, return_std=True)
    """

    def __init__(
        self, method: Callable[..., Any] | None = None, options: dict[str, Any] | None = None
    ) -> None:
        self.method = method
        self.options = options

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to X (n, d) and y (n,) or (n, k)."""
        X, y = _training(self, X, y, multi_output=True, y_numeric=True)
        self.model_ = _kept(self, (self.method or _default.fit)(X, y, **self.options or {}))
        return self

    def predict(self, X: ArrayLike, return_std: bool = False, return_cov: bool = False) -> Any:
        """The predicted mean, and if asked the standard deviation or covariance, without noise."""
        X = _points(self, X)
        if return_std and return_cov:
            raise ValueError("ask for return_std or return_cov, not both")
        if not (return_std or return_cov):
            return np.array(predict_mean(self.model_, X))
        prediction = predict(self.model_, X, full_cov=return_cov)
        return np.array(prediction.mean), np.array(prediction.cov if return_cov else prediction.std)


class Classifier(ClassifierMixin, BaseEstimator):
    """`js.classification.fit` as a scikit-learn classifier.

    Args:
        options: its further arguments, such as `{"link": "probit"}`.

    After `fit`, `model_` is the model itself.

    Examples:
        >>> labels = js.sklearn.Classifier().fit(x, y > 0.5).predict(x_new)
    """

    def __init__(self, options: dict[str, Any] | None = None) -> None:
        self.options = options

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to X (n, d) and labels y (n,)."""
        X, y = _training(self, X, y)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        self.model_ = _kept(self, classification.fit(X, y, classes=self.classes_, **self.options or {}))
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probability (m, classes) of each of `classes_`."""
        X = _points(self, X)
        return np.array(classification.predict_proba(self.model_, X))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The most probable label (m,)."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]
