"""The scikit-learn estimators, under scikit-learn's own checks."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import X_NEW, X, Y, base_function, close, halton
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import jaxsurr as js
from jaxsurr.sklearn import Classifier, Regressor


@pytest.mark.long
@parametrize_with_checks([Regressor(), Classifier()])
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
def test_a_regressor_is_js_fit_with_the_names_of_its_features():
    regressor = pickle.loads(pickle.dumps(Regressor().fit(pd.DataFrame(X, columns=["a", "b"]), Y)))
    new, expected = pd.DataFrame(X_NEW, columns=["a", "b"]), js.predict(js.fit(X, Y), X_NEW)
    close(regressor.predict(new, return_std=True), [expected.mean, expected.std])
    close(np.diag(regressor.predict(new, return_cov=True)[1]), expected.var, 1e-4)
    assert "share of variance" in str(regressor.model_) and regressor.model_.schema.names == ("a", "b")


def test_pipelines_cross_validation_and_search():
    x = halton(40)
    y = base_function(x)
    assert cross_val_score(make_pipeline(StandardScaler(), Regressor()), x, y, cv=4).min() > 0.999
    labels = np.where(y > 0.5, "high", "low")
    assert cross_val_score(make_pipeline(StandardScaler(), Classifier()), x, labels, cv=4).mean() > 0.8
    search = GridSearchCV(Regressor(), {"method": [js.linear.fit, js.kriging.fit]}, cv=4).fit(x, y)
    assert search.best_params_["method"] is js.kriging.fit
