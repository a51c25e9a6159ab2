"""What is found only of a model of amounts: outliers, ranges, intervals and the plots needed."""

import numpy as np
import pandas as pd

from gee_forest.validation import intervals, summary
from gee_forest.validation.choice import Choice, Conclusion
from gee_forest.validation.held_out import Trial
from gee_forest.validation.options import Options
from gee_forest.validation.scores import Scorer
from gee_forest.validation.trust import fit_uncertainty


def conclude(trial: Trial, scorer: Scorer, choice: Choice, options: Options) -> Conclusion:
    predicted, rows, limit_sd = choice.predictions, scorer.held_out, options.outlier_sd
    outlier = np.zeros(len(rows), bool)
    outlier[rows] = intervals.find_outliers(trial.observed[rows], predicted[rows], limit_sd)
    columns = {"observed": trial.observed, "prediction": predicted, "fold": trial.split.fold}
    table = pd.DataFrame(columns).assign(outlier=outlier)
    uncertainty = about_uncertainty = None
    if options.uncertainty and rows.sum() >= intervals.FEWEST_PLOTS:
        uncertainty, limits, about_uncertainty = fit_uncertainty(trial, choice)
        table["lower"], table["upper"] = limits
    if options.drop_outliers:
        table["dropped"] = np.isin(table.index, choice.dropped)
    if choice.picked is not None:
        table["candidate"] = choice.picked
    r2 = scorer.scores(predicted)["r2"]
    findings = {
        "ranges": summary.by_range(scorer, predicted, options.ranges),
        "outliers": {
            "limit_sd": limit_sd,
            "flagged": int(outlier.sum()),
            "dropped": len(choice.dropped) if options.drop_outliers else None,
        },
        "plots_needed": summary.describe_sample_size(trial, r2, options),
        "uncertainty": about_uncertainty,
    }
    return Conclusion(table, findings, uncertainty)
