"""Leave-one-out from one fit, for the models that offer `leave_each_out`."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from gee_forest.validation.candidates import Candidate


def without_refitting(
    fits: Sequence[tuple[Candidate, np.ndarray]],
    features: pd.DataFrame,
    observed: np.ndarray,
    fit_on_all: Callable[[Candidate], Pipeline],
) -> Iterator[tuple[int, Pipeline]]:
    """The numbers and pipelines of those `fits` that follow from a candidate's fit on all plots.

    That takes a fit without each single plot, and no selector, which would have seen them all.
    """
    plots = np.arange(len(observed))
    for candidate in {id(one): one for one, _ in fits if _offers_it(one.pipeline)}.values():
        own = {number: rows for number, (one, rows) in enumerate(fits) if one is candidate}
        lacking = {number: np.setdiff1d(plots, rows) for number, rows in own.items()}
        number_of = {int(rows[0]): number for number, rows in lacking.items() if len(rows) == 1}
        if len(number_of) < len(plots):
            continue
        whole = fit_on_all(candidate)
        yield from ((number, whole) for number, rows in lacking.items() if not len(rows))
        table = whole[:-1].transform(features[candidate.features])
        for row, model in whole["model"].leave_each_out(table, observed):
            pipeline = copy(whole)
            pipeline.steps = [*whole.steps[:-1], ("model", model)]
            yield number_of[row], pipeline


def _offers_it(pipeline: Pipeline) -> bool:
    selects = "selection" in pipeline.named_steps
    return getattr(pipeline["model"], "can_leave_out", False) and not selects
