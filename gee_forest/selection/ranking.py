"""Measures of how much each feature says about the target."""

import numpy as np


def correlations(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each column's Pearson correlation with `y`; 0 where either is constant."""
    X, y = np.asarray(X, dtype=float), np.asarray(y, dtype=float)
    columns, target = X - X.mean(axis=0), y - y.mean()
    # Sums, not matrix products, whose rounding depends on the number of threads.
    products = (columns * target[:, None]).sum(axis=0)
    scale = np.sqrt((columns**2).sum(axis=0) * (target**2).sum())
    varies = (np.ptp(X, axis=0) > 0) & (np.ptp(y) > 0) & (scale > 0)
    return np.divide(products, scale, out=np.zeros_like(scale), where=varies).clip(-1, 1)


def best_first(merits: np.ndarray) -> np.ndarray:
    """Column numbers by falling merit. Ties keep the table's order."""
    return np.argsort(-merits, kind="stable")
