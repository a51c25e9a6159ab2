"""Which year's imagery each plot meets, and which the map shows."""

from typing import TYPE_CHECKING

from gee_forest.errors import InputError
from gee_forest.plots.status import OK
from gee_forest.study.settings import Settings
from gee_forest.study.settings.sources import ImagerySettings

# A run with nothing to do reads the years too, and loads no numpy.
if TYPE_CHECKING:
    import numpy as np

    from gee_forest.plots.plots import Plots


def written_year(settings: Settings) -> int | None:
    """The year of the imagery as written: that in which its last season ends."""
    season = _last_season(settings)
    return season.end.year if season else None


def map_shift(settings: Settings) -> int:
    """How many years after the written one the map's is."""
    written, wanted = written_year(settings), settings.output.year
    if wanted and not written:
        raise InputError("[output] year needs [[imagery]] of a year or less that is not `fixed`.")
    return wanted - written if wanted and written else 0


def plot_years(settings: Settings, plots: "Plots") -> "np.ndarray | None":
    """Each plot's year, or NaN without a date. None if the study has no dates or no seasons."""
    season = _last_season(settings)
    if season is None or plots.dates is None:
        return None
    years = plots.dates.str[:4].replace("", "nan").to_numpy(float)
    if season.start.year < season.end.year:
        # A season across New Year counts for the year in which it ends.
        years = years + (plots.dates.str[5:] >= f"{season.start:%m-%d}").to_numpy()
    return years


def plot_shifts(settings: Settings, plots: "Plots") -> "np.ndarray":
    """How many years after the written one each plot's imagery is.

    Plots of one year meet the period as written, since that was chosen for them.
    """
    import numpy as np

    years = plot_years(settings, plots)
    if years is None or len(set(years[(plots.status == OK) & ~np.isnan(years)])) < 2:
        return np.zeros(len(plots))
    return years - (written_year(settings) or 0)


def _last_season(settings: Settings) -> ImagerySettings | None:
    seasons = [imagery for imagery in settings.imagery if imagery.is_season]
    return max(seasons, key=lambda imagery: imagery.end, default=None)
