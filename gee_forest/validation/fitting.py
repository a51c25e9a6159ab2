"""Fitting one pipeline on many sets of plots, on all cores."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from joblib import Parallel, cpu_count, delayed, parallel_config
from sklearn.pipeline import Pipeline

from gee_forest.models.tuning import fit_copy
from gee_forest.progress import track

# Idle workers soon leave, so that mapping has their memory.
IDLE_SECONDS = 10


def fit_each(
    pipeline: Pipeline,
    features: pd.DataFrame,
    target: np.ndarray,
    group: np.ndarray,
    row_sets: Sequence[np.ndarray],
) -> Iterable[Pipeline]:
    """A copy of `pipeline` fitted on each set of rows, in order and as they become ready.

    Small trees spend most of their time in Python, so this takes processes, not threads. They
    only fit: predicting there would make each of them load or compile the prediction kernel.
    """
    jobs = (
        delayed(fit_copy)(pipeline, features.iloc[rows], target[rows], group[rows])
        for rows in row_sets
    )
    with parallel_config("loky", inner_max_num_threads=1, idle_worker_timeout=IDLE_SECONDS):
        workers = min(cpu_count(), len(row_sets))
        parallel = Parallel(workers, return_as="generator", batch_size=1, max_nbytes=None)
        return track(parallel(jobs), "Fitting and validating", len(row_sets))
