import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from law_tables import headed

from srframe.expr import evaluate
from srframe.laws import matched_laws
from srframe.problem.problem import Problem, Variable

HEADERS = {
    "v0; [S] (mM)": "Michaelis-Menten",
    "rate; conc": "Michaelis-Menten",
    "Initial velocity (nmol/min); inhibitor_uM; SubstrateConc": "competitive inhibition",
    "k/s-1; T/K": "Arrhenius equation",
    "viscosity_cP; temp_C": "Andrade's equation",
    "effect; dose_mg": "Emax model",
    "PERIOD (s); LENGTH (cm)": "simple pendulum",
    "OD600; time_h": "logistic growth",
    "Abs; Pb (mg/L)": "Beer-Lambert law",
    "qe (mg/g); Ce (mg/L)": "Langmuir isotherm",
    "θ2 (deg); θ1 (deg)": "Snell's law",
    "ln k; 1/T": "Arrhenius plot",
    "pct_viability; log10_conc": "dose-response in the logarithm",
    "BMR_watts; bodymass_kg": "Kleiber's law",
    "number of species; island_area_km2": "species-area relation",
    "Temperatur; Zeit": "Newton's law of cooling",
    "temprature; elapsed mins": "Newton's law of cooling",
    "cpm; t_min": "radioactive decay",
    "windSpeed; heightAboveGround": "logarithmic wind profile",
    "Q_m3_s; stage_m": "stage-discharge rating",
    "σ (MPa); d (µm)": "Hall-Petch relation",
    "GDP; L; K": "Cobb-Douglas production",
    "E (mV); [Cl-] (mol/L)": "Nernst equation",
    "T^2 (s^2); L (m)": "pendulum's squared period",
    "-d[A]/dt; reactant conc": "power rate law",
    "runtime_sec; threads": "Amdahl's law for the time",
}


def names(problem, most=None):
    return [each.name for each in matched_laws(problem)[:most]]


def match(name, problem):
    return next(each for each in matched_laws(problem) if each.name == name)


@pytest.mark.parametrize(("headers", "law"), HEADERS.items())
def test_headers_as_people_type_them_call_up_their_law(headers, law):
    matches = matched_laws(headed(headers))
    assert law in [each.name for each in matches[:4] if each.is_clear]
    assert 0 < sum(each.probability for each in matches) < 0.75


@pytest.mark.parametrize("headers", ["y; x1; x2", "Y; X", "C; A; B", "V3; V1; V2", "target; col_1"])
def test_placeholders_match_nothing(headers):
    assert names(headed(headers)) == []


def test_unknown_words_claim_no_law():
    assert not any(each.is_clear for each in matched_laws(headed("frob; time")))
    assert names(headed("frob; quux")) == []


def test_matching_loads_no_model_and_placeholders_load_no_law():
    program = """
import sys, numpy as np
from srframe.laws import matched_laws, shipped_laws
from srframe.problem.problem import Problem, Variable
X = np.arange(1.0, 9)[:, None]
assert not matched_laws(Problem.from_arrays(X, X[:, 0])) and not shipped_laws.cache_info().misses
for name in ("conc", "temperature", "angle", "time"):
    assert matched_laws(Problem.from_arrays(X, X[:, 0], [name], target=Variable("response")))
assert not {"torch", "sentence_transformers", "pint"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_unit_tells_what_a_symbol_means():
    assert names(headed("T (s); L (m)"), 1) == ["simple pendulum"]
    assert "simple pendulum" not in names(headed("T (°C); L (m)"))


def test_a_transformed_column_is_not_its_quantity():
    assert "Michaelis-Menten" not in names(headed("rate; log(substrate)"))


def test_descriptions_and_the_topic_choose_among_laws_of_one_shape():
    inputs = (Variable("a", description="time since the dose was given"),)
    target = Variable("b", description="concentration in the plasma")
    described = Problem(np.arange(9.0)[:, None], np.ones(9), inputs, target)
    assert names(described, 1) == ["one-compartment elimination"]
    plain = headed("voltage; time")
    assert names(replace(plain, description="A capacitor that is charging"), 1) == [
        "capacitor charging"
    ]


def test_columns_bind_in_any_order():
    for headers in ("rate; substrate; inhibitor", "rate; inhibitor; substrate"):
        found = match("competitive inhibition", headed(headers))
        assert found.columns == {"v": "rate", "S": "substrate", "I": "inhibitor"}
        assert found.constants["Ki"].meaning == "inhibition constant"
    assert found.relates == (
        "reaction rate (rate) against substrate (substrate) and inhibitor (inhibitor)"
    )


def value_of(law, headers, x, y=1.0, **constants):
    problem = headed(headers, np.full(2, y), np.array([x, 1.2 * x]))
    formula = match(law, problem).expression
    fitted = formula.with_values(constants[leaf.name] for leaf in formula.constants)
    return evaluate(fitted, problem.columns)[0]


@pytest.mark.parametrize(
    ("header", "value"),
    [("T (K)", 298.15), ("T (°C)", 25), ("temp_F", 77), ("temp", 25), ("temperature", 298.15)],
)
def test_a_temperature_on_any_scale_becomes_absolute(header, value):
    found = value_of("Arrhenius equation", f"rate constant; {header}", value, A=1e9, Ea=5e4)
    assert found == pytest.approx(1e9 * np.exp(-5e4 / (8.314 * 298.15)))


@pytest.mark.parametrize(
    ("header", "value"), [("angle (deg)", 60), ("angle_rad", np.pi / 3), ("angle", 60)]
)
def test_an_angle_in_degrees_binds_to_a_cosine(header, value):
    assert value_of("Malus's law", f"intensity; {header}", value, I0=8) == pytest.approx(2)


def test_a_target_is_converted_where_no_constant_can_take_up_its_unit():
    lens = "image distance (mm); object distance (cm)"
    assert value_of("thin-lens equation", lens, 30, f=10) == pytest.approx(150)
    assert match("thin-lens equation", headed(lens)).constants["f"].unit == "cm"
    angles = "refracted angle (°); incident angle (°)"
    assert value_of("Snell's law", angles, 90, n=2) == pytest.approx(30)
    half = value_of("first-order conversion", "conversion (%); time", 1, k=np.log(2))
    assert half == pytest.approx(50)


def test_constants_take_the_columns_units():
    constants = match("Michaelis-Menten", headed("v (µM/min); substrate_mM")).constants
    assert [role.unit for role in constants.values()] == ["µM/min", "mM"]
    constants = match("Arrhenius equation", headed("k (1/h); T (°F)")).constants
    assert [role.unit for role in constants.values()] == ["1/h", "J/mol"]
    assert match("simple pendulum", headed("period (s); L (cm)")).constants["g"].unit == "cm/s**2"


@pytest.mark.parametrize(
    "header", ["(", "[]", "1/", "log", "a/" * 400, "🙂 rate", "x_²", "/s", "_"]
)
def test_odd_headers_do_no_harm(header):
    inputs = (Variable("a", header, description=header),)
    problem = Problem(np.arange(9.0)[:, None], np.ones(9), inputs, Variable("rate", unit="beans"))
    assert sum(each.probability for each in matched_laws(problem)) < 1
