import numpy as np
import pytest
import spyndex
from hypothesis import given, settings
from hypothesis import strategies as st

from gee_forest.errors import InputError
from gee_forest.features.feature import Feature
from gee_forest.features.formula import parse, symbols
from gee_forest.features.indices import CONSTANTS, FORMULAS, index_formula, index_name
from gee_forest.features.recipe import Recipe, Source
from gee_forest.features.sensors import SENSORS
from gee_forest.features.sources import SceneBand
from gee_forest.features.spectral import TASSELED_CAP, Spectrum
from gee_forest.local.arithmetic import evaluate

VALUES = {"B": 0.03, "G": 0.06, "R": 0.04, "RE1": 0.1, "RE2": 0.25, "RE3": 0.3, "N": 0.36}
VALUES |= {"N2": 0.37, "S1": 0.16, "S2": 0.07}


def value_of(formula):
    expression = parse(formula, {symbol: SceneBand(symbol) for symbol in VALUES})
    return float(evaluate(expression, {SceneBand(s): np.array(v) for s, v in VALUES.items()}))


def bands(*names):
    return [Feature(name, SceneBand(name), "a.tif", "") for name in names]


@pytest.mark.parametrize(
    ("name", "by_hand"),
    [
        ("NDVI", 0.32 / 0.40),
        ("RVI", 9),
        ("SAVI", 1.5 * 0.32 / 0.90),
        ("EVI", 2.5 * 0.32 / (0.36 + 0.24 - 0.225 + 1)),
        ("ARVI", (0.36 - 0.05) / (0.36 + 0.05)),
        ("GARI", (0.36 - 0.077) / (0.36 + 0.077)),
        ("RECI", 2.6),
        ("SRre", 3.6),
        ("SVI", 0.8 * 0.36),
        ("RGVI", -0.2),
        ("PVI", 0.32 / 2**0.5),
    ],
)
def test_indices_as_foresters_define_them(name, by_hand):
    assert value_of(index_formula(name)) == pytest.approx(by_hand)


def test_every_other_optical_index_equals_the_catalogue_library():
    defaults = {name: c.default for name, c in spyndex.constants.items() if c.default is not None}
    known = VALUES | defaults
    names = [name for name, index in spyndex.indices.items() if set(index.bands) <= set(known)]
    names = [name for name in names if name not in FORMULAS | CONSTANTS]
    assert len(names) > 180
    for name in names:
        with np.errstate(all="ignore"):
            expected = spyndex.computeIndex(name, {k: np.float64(v) for k, v in known.items()})
        assert value_of(index_formula(name)) == pytest.approx(expected, nan_ok=True), name


def test_wavelengths_come_from_the_sensor():
    assert "832.8" in index_formula("FAI", "sentinel2a")
    with pytest.raises(InputError, match="lambda"):
        index_formula("FAI")


def test_names_in_any_case_and_near_misses():
    assert index_name("ndvi") == "NDVI"
    with pytest.raises(InputError, match="Did you mean 'NDVI"):
        index_name("NDVII")
    with pytest.raises(InputError, match="mind the case"):
        index_name("bai")


@pytest.mark.parametrize(
    "formula", ["__import__('os')", "N.real", "N if R else B", "'a'", "True", "max(N)", "1e999"]
)
def test_a_formula_is_never_run(formula):
    with pytest.raises(InputError, match="not allowed"):
        value_of(formula)


@pytest.mark.parametrize("formula", ["N / 0", "1 / (N / 0)", "(0 - N) ** 0.5", "(N / 0) ** 0"])
def test_undefined_results_are_missing(formula):
    assert np.isnan(value_of(formula))


@pytest.mark.parametrize(
    ("names", "sensor"),
    [(("Red", "NIR"), None), (("B04", "B08"), "sentinel-2"), (("B4", "B5"), "landsat")],
)
def test_bands_are_known_by_common_or_sensor_names(names, sensor):
    ratio = Spectrum(bands(*names), SENSORS.get(sensor)).index("SR")
    assert ratio.expression == SceneBand(names[1]) / SceneBand(names[0])


def test_a_band_number_means_nothing_without_its_sensor():
    with pytest.raises(InputError, match="set `sensor`"):
        Spectrum(bands("B4", "B8"), None).index("NDVI")


def test_only_sources_that_clash_are_prefixed():
    sources = [Source(tuple(bands(name)), label) for name, label in ["ra", "rb", "hc"]]
    assert [feature.name for feature in Recipe(sources).features] == ["a_r", "b_r", "h"]
    with pytest.raises(InputError, match="own `name`"):
        Recipe([sources[0], sources[0]])


def test_formulas_as_people_type_them():
    assert value_of(" 2 * N^2 + MAX(R, G)\n - sqrt(abs(-B))") == pytest.approx(0.3192 - 0.03**0.5)


@pytest.mark.parametrize(
    "formula", ["N +", "N # R", "(" * 300 + "N" + ")" * 300, "N" + " + N" * 150, "N" * 9999, "N\0"]
)
def test_unreadable_or_endless_formulas_are_refused(formula):
    with pytest.raises(InputError, match="formula"):
        value_of(formula)


@pytest.mark.parametrize("formula", ["(N − R) ÷ (N + R) × 1", "（Ｎ－Ｒ）／（Ｎ＋Ｒ）＊１．０"])
def test_signs_from_papers_and_east_asian_keyboards(formula):
    assert value_of(formula) == pytest.approx(0.8)


@pytest.mark.parametrize("formula", ["2²", "N²", "N * 1,5", "½ * N", "N\u200b", "٢ * N", "N\ud800"])
def test_other_spellings_are_refused_and_not_misread(formula):
    with pytest.raises(InputError, match="formula"):
        value_of(formula)


def test_a_sum_of_64_bands_is_within_the_limit_but_formulas_of_formulas_count_in_full():
    assert value_of(" + ".join(["N"] * 64)) == pytest.approx(64 * 0.36)
    deep = parse("N" + " + N" * 99, {"N": SceneBand("N")})
    with pytest.raises(InputError, match="150 steps"):
        parse("x" + " + 1" * 60, {"x": deep})


@pytest.mark.parametrize("formula", ["9^9^9^9", "exp(exp(99))", "1 / 10^999"])
def test_huge_powers_are_missing_and_take_no_time(formula):
    assert np.isnan(value_of(formula))


PIECES = [*"NR()+-*/^,.[]{}:=#'\"\\ \n\0é１", "max(", "sqrt(", "1e99", "9" * 400, "lambda ", "f'{"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES) | st.characters(), max_size=12), st.sampled_from([1, 400]))
def test_any_text_gives_arithmetic_or_an_input_error(pieces, repeats):
    formula = "".join(pieces[:2]) * repeats + "".join(pieces[2:])
    try:
        expression = parse(formula, {name: SceneBand(name) for name in symbols(formula)})
    except InputError as error:
        assert "formula" in str(error)
    else:
        kinds = {type(node).__name__ for node in expression.walk()}
        assert kinds <= {"SceneBand", "Constant", "Operation"}


@pytest.mark.parametrize("platform", TASSELED_CAP)
def test_tasseled_cap_axes_are_orthonormal_which_a_mistyped_weight_would_spoil(platform):
    axes = np.array(TASSELED_CAP[platform])
    np.testing.assert_allclose(axes @ axes.T, np.eye(3), atol=1e-3)
