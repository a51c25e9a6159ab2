import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.linalg import block_diag

from gee_forest.bayes.density import condition, log_density
from gee_forest.bayes.design import Design
from gee_forest.bayes.priors import LEAST_SIGMA

cases = given(st.integers(0, 10**6), st.lists(st.integers(0, 3), max_size=3), st.floats(0.5, 4))


def case(seed, slopes, lkj):
    """Up to three factors, each with up to three slopes; at times more coefficients than plots."""
    random = np.random.default_rng(seed)
    table = np.c_[random.normal(size=(25, 3)), random.integers([2, 4, 7], size=(25, 3))]
    y = table[:, 0] + random.normal(size=25)
    design = Design.of(table, y, [0, 1, 2], {3 + at: range(n) for at, n in enumerate(slopes)})
    problem = design.problem(table, y, lkj)
    points = random.uniform(-2, 1, (2, problem.dimensions))
    return design, design.matrix(table), design.target.apply(y), problem, points


def scales(design, problem, point):
    nothing = np.empty((0, len(problem.moment)))
    sigma, roots = condition(point, problem, nothing, nothing)
    parts = zip(roots, design.factors, strict=False)
    return sigma, [(root @ root.T)[: one.width, : one.width] for root, one in parts]


def prior_covariance(design, covariances):
    parts = zip(design.shapes(), [*covariances, 2.5**2], strict=True)
    return block_diag(*(np.kron(np.eye(groups), one) for (groups, _), one in parts))


def jacobian(function, point, step=1e-5):
    steps = step * np.eye(len(point))
    return np.array([function(point + one) - function(point - one) for one in steps]) / (2 * step)


@cases
def test_the_gradient_matches_finite_differences(seed, slopes, lkj):
    *_, problem, (point, _) = case(seed, slopes, lkj)
    expected = jacobian(lambda at: log_density(at, problem)[0], point)
    assert log_density(point, problem)[1] == pytest.approx(expected, rel=1e-4, abs=1e-4)


@cases
def test_the_density_is_the_textbook_one(seed, slopes, lkj):
    design, W, y, problem, points = case(seed, slopes, lkj)

    def natural(point):
        sigma, covariances = scales(design, problem, point)
        sds = [np.sqrt(one.diagonal()) for one in covariances]
        return sigma, sds, [c / np.outer(sd, sd) for c, sd in zip(covariances, sds, strict=True)]

    def flat(point):
        sigma, sds, correlations = natural(point)
        return np.r_[sigma, *sds, *(one[np.tril_indices(len(one), -1)] for one in correlations)]

    def textbook(point):
        sigma, sds, correlations = natural(point)
        prior = prior_covariance(design, scales(design, problem, point)[1])
        return (
            stats.multivariate_normal(cov=W @ prior @ W.T + sigma**2 * np.eye(len(y))).logpdf(y)
            + stats.t(3, scale=2.5).logpdf(np.r_[sigma, *sds]).sum()
            + (lkj - 1) * sum(np.linalg.slogdet(one)[1] for one in correlations)
            + np.linalg.slogdet(jacobian(flat, point))[1]
        )

    found = [log_density(point, problem)[0] for point in points]
    assert np.diff(found) == pytest.approx(np.diff([textbook(one) for one in points]), abs=1e-5)
    assert natural(points[0])[0] == pytest.approx(np.exp(points[0, 0]) + LEAST_SIGMA)


@cases
def test_coefficients_follow_their_conditional_normal(seed, slopes, lkj):
    design, W, _, problem, (point, _) = case(seed, slopes, lkj)
    sigma, covariances = scales(design, problem, point)
    expected = np.linalg.inv(
        W.T @ W / sigma**2 + np.linalg.inv(prior_covariance(design, covariances))
    )
    sides, noise = np.eye(len(expected)), np.eye(len(expected))
    condition(point, problem, sides, noise)
    np.testing.assert_allclose(sides, expected, atol=1e-8)
    np.testing.assert_allclose(noise.T @ noise, expected, atol=1e-8)
