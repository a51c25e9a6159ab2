import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

from gee_forest.bayes.regressor import BayesRegressor

TYPES = {"fir": 10, "oak": 20, "pine": 30, "yew": 40, "elm": 50}


def make_plots(count=50, seed=0):
    """Height's slope differs by type. Yew has two plots, and elm three."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "height": random.normal(20, 5, count),
            "idle": random.normal(size=count),
            "type": np.r_[40, 40, 50, 50, 50, np.resize([10, 20, 30], count - 5)],
            "red": random.normal(0.05, 0.01, count),
            "aspect": random.integers(4, size=count),
        }
    ).astype("float32")
    slope = X["type"].map({10: 6, 20: 10, 30: 14, 40: 12, 50: 8})
    y = 200 + slope * (X["height"] - 20) - 1500 * X["red"] + random.normal(0, 10, count)
    return X.astype(float), y.to_numpy(copy=True)


def make_model(**settings):
    given = {"terms": ["red"], "varying": ["height"], "factors": ["type", "aspect"]}
    return BayesRegressor(**given | {"categories": {"type": TYPES}} | settings)


@pytest.fixture(scope="package")
def fitted():
    return make_model().fit(*make_plots())


@pytest.fixture(autouse=True)
def one_thread():
    with threadpool_limits(1):
        yield
