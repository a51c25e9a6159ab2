"""Numbers as a reader wants them."""

import math


def figure(value: float | None) -> str:
    """Three significant digits or the whole number, never an exponent."""
    if value is None:
        return "–"
    decimals = max(0, 2 - math.floor(math.log10(abs(value)))) if value else 0
    return f"{value:,.{min(decimals, 8)}f}"


def decimals(value: float | None) -> str:
    return "–" if value is None else f"{value:z.2f}"


def cell(value: object) -> str:
    """An entry of a model's table, which may be text, a count or a number of any size."""
    if isinstance(value, float):
        return f"{value:.2e}" if 0 < abs(value) < 1e-4 else figure(value)
    return "–" if value is None else str(value)


def percent(share: float) -> str:
    return "under 0.1 %" if 0 < share < 0.001 else f"{100 * share:.1f} %"
