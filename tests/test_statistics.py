"""What a scientist gets from a small, real table under default settings."""

import json
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import sympy
from commands import predictions, search, srframe, value_of, write_table
from scipy.optimize import curve_fit
from scripted_llm import ScriptedLlm

from srframe import SymbolicRegressor, fit

MEASURED = Path(__file__).parents[2] / "shared" / "data" / "measured"
needs_data = pytest.mark.skipif(not MEASURED.is_dir(), reason="needs the measured tables")
SUBSTRATE = np.array([0.5, 1, 2, 4, 8, 16, 32, 64])


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data.csv"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def answer(data, columns, *options):
    return search(write_table(data, columns), "--max-candidates", 4000, *options)


def values(result):
    return {each["name"]: each["value"] for each in result["best"]["constants"]}


def printed(result):
    """The one line of the terminal that has the numbers written in."""
    (line,) = re.findall(
        rf"^{result['target']} = (.*)", srframe("show", result["run"]).stdout, re.M
    )
    return {"expression": line}


@pytest.mark.parametrize("pipeline", ["auto", "srllm", "mci"])
def test_eight_rows_give_michaelis_menten_in_every_pipeline(data, pipeline):
    write_table(data, {"S": SUBSTRATE, "v": [10.7, 19.1, 16.2, 37.0, 55.4, 69.4, 76.6, 84.8]})
    with ScriptedLlm(["c0*S", "c0*sqrt(S) + c1*S"]) as llm:
        url, budget = (llm.url, 6) if pipeline == "mci" else ("none", 1000)
        result = search(data, "--pipeline", pipeline, "--llm", url, "--max-candidates", budget)
    assert result["best"]["law"] == "Michaelis-Menten"
    assert values(result) == pytest.approx({"Vmax": 92.5, "Km": 5.85}, rel=0.002)
    shares = [rival["probability"] for rival in result["rivals"]]
    assert shares == sorted(shares, reverse=True) and 0.9 < sum(shares) <= 1 + 1e-9
    assert not any("constant" in text for text in result["warnings"])


def test_no_constant_is_rounded_and_the_errors_are_those_of_a_plain_fit(data, rng):
    S = np.repeat(SUBSTRATE, 3)
    v = 87 * S / (5.3 + S) + rng.normal(0, 3, 24)
    found = answer(data, {"S": S, "v": v})["best"]["constants"]
    expected, covariance = curve_fit(lambda S, top, half: top * S / (half + S), S, v, (80, 5))
    assert [each["value"] for each in found] == pytest.approx(expected, rel=1e-5)
    errors = np.sqrt(np.diag(covariance))
    assert [each["standard_error"] for each in found] == pytest.approx(errors, rel=1e-3)


def test_arrhenius_under_relative_noise(data, rng):
    T = np.linspace(290, 400, 12)
    result = answer(data, {"T": T, "k": 3e9 * np.exp(-8000 / T) * rng.normal(1, 0.05, 12)})
    assert (result["best"]["law"], result["noise"]) == ("Arrhenius equation", "relative")
    assert values(result)["Ea"] == pytest.approx(8.314 * 8000, rel=0.02)


def regime(rng):
    a, b, c = rng.uniform(1, 5, (3, 300))
    return {"a": a, "b": b, "c": c, "y": a * b + 30 * (c > 4.8) + rng.normal(0, 0.1, 300)}


def test_a_regime_gets_a_threshold_term(data, rng):
    result = answer(data, regime(rng))
    assert "Heaviside" in result["best"]["expression"] and not result["ignored_rows"]
    new = write_table(data, {"a": [2, 2], "b": [3, 3], "c": [4.95, 4]})
    found = predictions(result["run"], new, "--interval", 0.99)
    assert (found["lower"] < [36, 6]).all() and (found["upper"] > [36, 6]).all()
    assert (found["upper"] - found["lower"] < 1).all()


def test_without_a_step_the_regime_is_named_and_marked(data, rng):
    result = answer(data, regime(rng), "--operators", "+,-,*")
    assert any(re.search(r"does not hold where c > 4\.[78]", text) for text in result["warnings"])
    new = write_table(data, {"a": [2, 2], "b": [3, 3], "c": [4.95, 4]})
    assert predictions(result["run"], new, "--interval", 0.9)["outside"].tolist() == [1, 0]


def test_rare_counts_get_a_poisson_fit(data, rng):
    counts = rng.poisson(0.08, 300)
    result = answer(data, {"x": rng.uniform(0, 1, 300), "n": counts})
    assert (result["noise"], result["ignored_rows"]) == ("poisson", [])
    assert float(result["best"]["expression"]) == pytest.approx(counts.mean())


def test_a_typing_error_in_exact_data_is_named_by_its_line(data):
    x = np.arange(1, 101)
    result = answer(data, {"x": x, "y": np.where(x == 41, 1250, 250 * x)})
    assert (result["best"]["expression"], result["ignored_rows"]) == ("250*x", [42])
    assert "line 42 (y: 1250)" in result["reason"]


def test_a_slipped_decimal_point_in_the_example(data):
    text = (Path(__file__).parents[1] / "examples" / "pendulum.csv").read_text(encoding="utf-8")
    data.write_text(text.replace("2.008", "20.08"), encoding="utf-8")
    result = search(data)
    line = 1 + text[: text.index("2.008")].count("\n")
    assert (result["best"]["law"], result["ignored_rows"]) == ("simple pendulum", [line])


def test_a_sequence_with_two_exceptions(data):
    n = np.arange(1, 19)
    result = answer(data, {"n": n, "y": np.where(n < 3, n - 1, 70 * n**2 - 250 * n + 211)})
    assert result["ignored_rows"] == [2, 3]
    later = np.arange(30, 40)
    np.testing.assert_allclose(value_of(result, {"n": later}), 70 * later**2 - 250 * later + 211)


def test_an_error_that_replicates_share_is_no_signal(data, rng):
    a = np.repeat(rng.uniform(1, 10, 20), 3)
    scatter = rng.normal(size=20)
    y = 2 * a + np.repeat(0.5 * scatter / scatter.std(), 3) + rng.normal(0, 0.05, 60)
    result = answer(data, {"a": a, "y": y})
    assert (result["best"]["complexity"], values(result).popitem()[1]) == (
        3,
        pytest.approx(2, 0.02),
    )
    fresh = rng.uniform(1, 10, 2000)
    found = predictions(result["run"], write_table(data, {"a": fresh}), "--interval", 0.95)
    y = 2 * fresh + rng.normal(0, 0.5, 2000)
    assert np.mean((found["lower"] < y) & (y < found["upper"])) > 0.88


def test_repeated_noise_stays_on_one_side_of_a_split(data, rng):
    columns = {"x": np.repeat(rng.uniform(0, 1, 12), 5), "y": np.repeat(rng.normal(0, 1, 12), 5)}
    best = answer(data, columns, "--validation", 0.25)["best"]
    assert best["complexity"] == 1 and best["validation"]["rows"] == 15


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize(
    "law", [lambda t: 0.01 * t + 3, lambda t: 21 + 60 * np.exp(-t / 1800)], ids=["line", "cooling"]
)
def test_unix_time_is_counted_from_its_start_and_the_print_reproduces_the_fit(
    data, rng, law, noise
):
    elapsed = np.arange(0, 7200, 240.0)
    columns = {"t": 1_700_000_123 + elapsed, "y": law(elapsed) + rng.normal(0, noise, 30)}
    result = answer(data, columns)
    assert "(t - 1700000123)" in printed(result)["expression"]
    np.testing.assert_allclose(value_of(result, columns, printed(result)), law(elapsed), atol=0.06)


def test_a_logistic_in_calendar_years_has_its_capacity_rate_and_midpoint(data, rng):
    year = np.arange(1995, 2024)
    y = 480 / (1 + np.exp(-0.35 * (year - 2008))) + rng.normal(0, 2, 29)
    constants = answer(data, {"year": year, "y": y})["best"]["constants"]
    assert [each["meaning"] for each in constants] == ["plateau", "rate", "midpoint"]
    for each, true in zip(constants, (480, 0.35, 2008), strict=True):
        assert abs(each["value"] - true) < 3 * each["standard_error"] < 0.05 * true


def test_each_instrument_gets_its_own_interval(data, rng):
    def measure(rows):
        x, sigma = rng.uniform(0, 10, rows), np.resize([0.05, 1], rows)
        return {"x": x, "sigma": sigma, "y": 2 * x + 1 + rng.normal(0, sigma)}

    result = answer(data, measure(60), "--errors", "sigma")
    new = measure(4000)
    found = predictions(result["run"], write_table(data, new), "--interval", 0.95)
    is_covered = (found["lower"] < new["y"]) & (new["y"] < found["upper"])
    assert [is_covered[0::2].mean(), is_covered[1::2].mean()] == pytest.approx([0.95] * 2, abs=0.03)


def test_given_errors_are_tested(data, rng):
    x = np.linspace(0, 10, 40)
    columns = {"x": x, "dy": np.full(40, 0.1), "y": 2 * x + rng.normal(0, 0.4, 40)}
    assert any("χ²" in text for text in answer(data, columns, "--errors", "dy")["warnings"])


@needs_data
def test_no_mammal_gets_a_negative_mass(data):
    data.write_bytes((MEASURED / "mammals.csv").read_bytes())
    result = search(data)
    assert (result["best"]["law"], result["noise"]) == ("power law", "relative")
    assert (predictions(result["run"], data, "--interval", 0.95)["lower"] > 0).all()
    assert not any("straight line" in text for text in result["warnings"])


@needs_data
def test_puromycin_and_a_guess_that_loses(data):
    data.write_bytes((MEASURED / "Puromycin.csv").read_bytes())
    result = search(data, "--target", "rate", "--group", "state", "--guess", "c0*conc + c1")
    assert result["best"]["law"] == "Michaelis-Menten"
    assert result["best"]["group_constants"]["Vmax"]["treated"] == pytest.approx(210, abs=4)
    (guess,) = (rival for rival in result["rivals"] if rival.get("guess"))
    assert guess["probability"] < 0.01


@needs_data
def test_no_chick_is_dropped(data):
    data.write_bytes((MEASURED / "ChickWeight.csv").read_bytes())
    result = search(data, "--target", "weight", "--group", "Chick", "--max-candidates", 100)
    assert not result["ignored_rows"] and result["best"]["train"]["r2"] > 0.97


@pytest.mark.parametrize("seed", range(3))
def test_no_sentence_contradicts_the_table(data, seed):
    rng = np.random.default_rng(seed)
    hare, lynx = rng.uniform(5, 80, (2, 20))
    y = 0.5 * hare - 0.004 * hare * lynx + rng.normal(0, 5, 20)
    result = answer(data, {"hare": hare, "lynx": lynx, "y": y})
    errors = [entry["train"]["rmse"] for entry in result["front"]]
    if any(text.startswith("Nothing") for text in result["warnings"]):
        assert min(errors) > 0.97 * result["best"]["train"]["rmse"]
    assert result["rivals"][0]["expression"] == result["best"]["expression"]


def test_exact_is_said_only_of_what_is(data, rng):
    x, y = rng.uniform(1, 3, (2, 30))
    result = answer(data, {"x": x, "y": y, "z": np.zeros(30)}, "--require", "x,y")
    assert "rounding" not in result["reason"] or result["best"]["train"]["rmse"] == 0
    assert result["best"]["train"]["rmse"] < 1e-100
    x = np.arange(50)
    result = answer(data, {"x": x, "y": 429228004229873 + 3 * x})
    np.testing.assert_allclose(value_of(result, {"x": x}) - 429228004229873, 3 * x, atol=0.5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("loss", ["poisson", "prediction - target*log(prediction)"])
def test_a_poisson_loss_gives_the_maximum_likelihood(data, rng, loss):
    x = rng.uniform(0, 4, 150)
    counts = rng.poisson(40 * np.exp(-1.2 * x))
    rates = value_of(answer(data, {"x": x, "n": counts}, "--loss", loss), {"x": x})
    np.testing.assert_allclose(rates, 40 * np.exp(-1.2 * x), rtol=0.25)
    # The score equations of a log-linear Poisson model.
    assert [rates.sum(), rates @ x] == pytest.approx([counts.sum(), counts @ x], rel=1e-5)


@pytest.mark.parametrize("loss", ["bernoulli", "log(1 + exp(prediction)) - target*prediction"])
def test_a_logistic_loss_gives_the_maximum_likelihood(data, rng, loss):
    x = rng.uniform(0, 4, 400)
    y = (rng.random(400) < 1 / (1 + np.exp(6 - 3 * x))).astype(int)
    found = value_of(answer(data, {"x": x, "y": y}, "--loss", loss), {"x": x})
    shares = found if loss == "bernoulli" else 1 / (1 + np.exp(-found))
    np.testing.assert_allclose(shares, 1 / (1 + np.exp(6 - 3 * x)), atol=0.1)
    assert shares.sum() == pytest.approx(y.sum(), rel=1e-4)


def test_thousands_of_groups_are_searched_on_a_sample_in_little_memory(rng):
    count = 3000
    groups, x = np.repeat(np.arange(count), 8), np.tile(np.linspace(0.5, 4, 8), count)
    y = rng.uniform(5, 10, count)[groups] * np.exp(-0.7 * x) + rng.normal(0, 0.05, 8 * count)
    tracemalloc.start()
    run = SymbolicRegressor(max_candidates=500, n_jobs=1).fit(x[:, None], y, groups=groups).run_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (run.best.law, run.candidates) == ("exponential decay", 500) and peak < 150e6
    assert run.best.constants()[-1].value == pytest.approx(0.7, abs=0.002)


def test_signs_phases_and_pi_are_written_plainly(data, rng):
    t = np.linspace(0, 12, 50)
    y = -214.4 - 30 * np.sin(1.3 * t - 21.59) + rng.normal(0, 0.5, 50)
    result = answer(data, {"t": t, "y": y})
    assert not re.search(r"[-+] -|\(-\(", srframe("show", result["run"]).stdout)
    assert abs(values(result)["phi"]) <= np.pi
    assert answer(data, {"r": t, "y": 2 * np.pi * t})["best"]["expression"] == "2*pi*r"


def test_a_rounded_exponent_is_said_to_be_rounded(data, rng):
    a = np.geomspace(0.4, 30, 9)
    result = answer(data, {"x": a, "y": 365.2 * a**1.5 * rng.normal(1, 0.002, 9)})
    (rounded,) = result["best"]["rounded"]
    assert rounded["value"] == 1.5 != rounded["fitted"] and 0 < rounded["standard_error"] < 0.002
    assert "exponent 1.5 is rounded from" in srframe("show", result["run"]).stdout


@pytest.mark.parametrize("seed", range(3))
def test_the_chosen_curve_is_the_same_in_any_units(seed):
    rng = np.random.default_rng(seed)
    x = np.linspace(0.2, 3, 12)[:, None]
    y = np.tanh(x[:, 0]) + rng.normal(0, 0.03, 12)
    first, second = (
        SymbolicRegressor(max_candidates=4000, n_jobs=1)
        .fit(x * across, y * up)
        .predict(2 * x * across)
        / up
        for across, up in ((1, 1), (3.7e-6, 410))
    )
    np.testing.assert_allclose(first, second, rtol=1e-5)


def test_rivals_widen_the_interval_and_say_where_to_measure(data, rng):
    x = np.linspace(0.5, 6, 8)
    y = 6.5 * (1 - np.exp(-x / 3.1)) + rng.normal(0, 0.1, 8)
    result = answer(data, {"x": x, "y": y})
    assert any("cannot decide" in text for text in result["warnings"])
    assert not 0.5 <= result["measure_next"]["x"] <= 6
    far, index = write_table(data, {"x": [40]}), result["rivals"][0]["index"]
    widths = [
        np.subtract(found["upper"], found["lower"])
        for options in ((), ("--index", index))
        for found in [predictions(result["run"], far, "--interval", 0.95, *options)]
    ]
    assert widths[0] > 1.3 * widths[1]


def test_fit_compares_formulas_and_saves_a_run(data, rng):
    S = np.repeat(SUBSTRATE, 2)
    write_table(data, {"S": S, "v": 87 * S / (5.3 + S) + rng.normal(0, 1.5, 16)})
    forms = ["a*S + b", "top*S/(half + S)", "top*S/(half + S) + b*S**2"]
    options = [part for form in forms for part in ("--formula", form)]
    out = data.with_name("fit")
    result = json.loads(srframe("fit", data, *options, "--out", out, "--json").stdout)
    assert list(result["constants"]) == ["top", "half"] and result["probability"] > 0.7
    assert [len(rival["constants"]) for rival in result["rivals"]] == [2, 3, 2]
    assert result["constants"] == pytest.approx(fit(data, forms[1], loss="auto").constants)
    found = predictions(out, data, "--interval", 0.9)
    np.testing.assert_allclose(found["prediction"], value_of(result, {"S": S}))
    assert sympy.sympify(result["expression"], {"S": sympy.Symbol("S")}).free_symbols
    assert "def predict" in srframe("export", out).stdout
    assert Path(srframe("report", out).stdout.strip()).is_file()
    assert "no search to resume" in srframe("resume", out, status=2).stderr
