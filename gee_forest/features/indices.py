"""Spectral indices: the Awesome Spectral Indices catalogue, as foresters read it."""

import re
from collections.abc import Mapping

from gee_forest.errors import InputError, suggestion
from gee_forest.features.formula import symbols

# The catalogue's RVI is a red-edge ratio, its ARVI and SARVI flip the sign of the blue-red
# difference, and its GARI lacks the weight. The others it does not have.
FORMULAS = {
    "RVI": "N / R",
    "SRre": "N / RE1",
    "SVI": "(N - R) / (N + R) * N",
    "PVI": "(N - sla * R - slb) / (1 + sla ** 2) ** 0.5",
    "RGVI": "(R - G) / (R + G)",
    "RECI": "N / RE1 - 1",
    "ARVI": "(N - (R - gamma * (B - R))) / (N + (R - gamma * (B - R)))",
    "SARVI": "(1 + L) * (N - (R - gamma * (B - R))) / (N + (R - gamma * (B - R)) + L)",
    "GARI": "(N - (G - gamma * (B - R))) / (N + (G - gamma * (B - R)))",
}
# The catalogue keeps one default per letter, though indices use one letter for different things.
CONSTANTS = {
    **{name: {"L": 0.5} for name in ("SAVI", "GSAVI", "SARVI", "MNLI", "IBI")},
    "GARI": {"gamma": 1.7},
    "NDPI": {"alpha": 0.74},
    "sNIRvNDPI": {"alpha": 0.74},
    "NDWIns": {"alpha": 2.0},
}
COMMON_BAND_NAMES = {
    "coastal": "A",
    "blue": "B",
    "green": "G",
    "red": "R",
    "rededge1": "RE1",
    "rededge2": "RE2",
    "rededge3": "RE3",
    "nir": "N",
    "nir2": "N2",
    "swir1": "S1",
    "swir2": "S2",
}


def index_name(typed: str) -> str:
    """The catalogue's spelling of an index."""
    import spyndex  # Slow to load, and many studies have no index.

    known = list({**spyndex.indices, **FORMULAS})
    matches = [name for name in known if name.casefold() == typed.casefold()]
    if typed in matches:
        return typed
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InputError(f"The index '{typed}' could be {' or '.join(matches)}; mind the case.")
    raise InputError(f"'{typed}' is not a known index. {suggestion(typed, known)}")


def index_formula(name: str, platform: str | None = None) -> str:
    """An index over the catalogue's band symbols, with its constants written out."""
    import spyndex

    formula = FORMULAS.get(name) or spyndex.indices[name].formula
    constants = {
        symbol: _constant(name, symbol, platform)
        for symbol in symbols(formula)
        if symbol in spyndex.constants
    }
    return substitute(formula, {symbol: f"{value:g}" for symbol, value in constants.items()})


def substitute(formula: str, words: Mapping[str, str]) -> str:
    return re.sub(r"\b[A-Za-z]\w*", lambda match: words.get(match[0], match[0]), formula)


def _constant(name: str, symbol: str, platform: str | None) -> float:
    import spyndex

    value = CONSTANTS.get(name, {}).get(symbol, spyndex.constants[symbol].default)
    if symbol.startswith("lambda"):
        band = getattr(spyndex.bands[symbol.removeprefix("lambda")], platform or "", None)
        value = band and band.wavelength
    if value is None:
        raise InputError(
            f"The index {name} needs {symbol} ({spyndex.constants[symbol].description}), which is "
            "not known for this source. Leave the index out."
        )
    return value
