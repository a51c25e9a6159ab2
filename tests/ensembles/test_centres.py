import numpy as np
import pytest

from gee_forest.ensembles import kernels
from gee_forest.ensembles.smooth import SmoothMember


@pytest.mark.parametrize("learn", [kernels.directional, kernels.gaussian_process])
def test_a_few_centres_predict_new_plots_as_all_of_them_would(learn, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 3))
    y = X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(0, 0.5, len(X))
    few = SmoothMember(learn, 0).fit(X[:200], y[:200])
    monkeypatch.setattr(kernels, "NEGLIGIBLE", 0)
    monkeypatch.setattr(kernels, "JITTER", 1e-8)
    many = SmoothMember(learn, 0).fit(X[:200], y[:200])
    assert len(few.terms_[1].centres) < len(many.terms_[1].centres) / 2
    assert (few.predict(X[200:]) - many.predict(X[200:])).std() < 0.5 / 20
