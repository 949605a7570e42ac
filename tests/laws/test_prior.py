import json
from pathlib import Path

import numpy as np
import pytest
from commands import search, write_table
from law_tables import headed
from typer.testing import CliRunner

from srframe.cli.app import app
from srframe.core import RunOptions
from srframe.runs import solve

PUROMYCIN = Path(__file__).parents[3] / "shared/data/measured/Puromycin.csv"
S = np.geomspace(0.4, 30, 12)


def noisy(y, share=0.02, seed=0):
    return y * np.random.default_rng(seed).normal(1, share, len(y))


def rivals(problem, **options):
    return solve(problem, RunOptions(max_candidates=3100, jobs=1, **options)).rivals


def run(folder, headers, columns, *words):
    table = folder / "table.csv"
    np.savetxt(
        table, np.transpose(columns), "%.4g", ",", header=headers, comments="", encoding="utf-8"
    )
    out = folder / f"run{len(list(folder.iterdir()))}"
    words = ["run", table, "--max-candidates", 3100, "--out", out, *words]
    result = CliRunner().invoke(app, list(map(str, words)))
    assert result.exit_code == 0, result.output
    return result.stdout


def test_the_answer_has_the_laws_name_symbols_and_units(tmp_path):
    text = run(tmp_path, "[S] (mM),v0 (µM/min)", [S, noisy(47 * S / (3.7 + S))])
    line = next(line for line in text.splitlines() if " ± " in line)
    name, _, vmax, _, _, unit, _, _, km, _, _, last = line.replace("Vmax = ", "Vmax ").split()[:12]
    assert (name, unit, last) == ("Michaelis-Menten:", "µM/min,", "mM")
    assert (float(vmax), float(km)) == pytest.approx((47, 3.7), rel=0.05)
    assert "Michaelis constant" in text


def test_one_curve_is_one_rival_and_takes_the_name_that_the_columns_call_for():
    y = noisy(47 * S / (3.7 + S))
    named = rivals(headed("uptake (mg/g); Ce (mg/L)", y, S))
    assert named[0].law == "Langmuir isotherm"
    assert "Michaelis-Menten" not in [each.law for each in named]
    plain = rivals(headed("y; x", y, S))
    assert [label.meaning for label in plain[0].labels] == ["plateau", "half-way point"]
    assert named[0].probability > plain[0].probability


def test_names_decide_what_the_data_cannot():
    x = np.linspace(1, 6, 6)
    y = noisy(10 * x / (6 + x) + 5 * (1 - np.exp(-x / 3.5)), 0.03)
    assert rivals(headed("initial rate; substrate", y, x))[0].law == "Michaelis-Menten"
    assert rivals(headed("BOD (mg/L); days", y, x))[0].law == "biochemical oxygen demand"


def test_the_data_overrules_the_names():
    twisted = rivals(headed("initial rate; substrate", noisy(47 * S / (1 + S) + 2 * S, 0.01), S))
    assert twisted[0].law == "Michaelis-Menten plus a linear term"
    other = rivals(headed("initial rate; substrate", noisy(50 * np.exp(-S / 9), 0.01), S))
    assert other[0].law == "exponential decay"


def test_laws_combine_across_inputs(tmp_path):
    s, celsius = (grid.ravel() for grid in np.meshgrid(S[::2], [5.0, 20, 35, 50, 65]))
    y = 4e9 * np.exp(-48000 / (8.314 * (celsius + 273.15))) * s / (3.7 + s)
    columns = [celsius, s, noisy(y, 0.005)]
    best = json.loads(run(tmp_path, "temp_C,substrate_mM,rate", columns, "--json"))["best"]
    constants = {each["name"]: (each["value"], each["unit"]) for each in best["constants"]}
    assert "Michaelis-Menten" in best["law"]
    assert constants["Ea"] == (pytest.approx(48000, rel=0.01), "J/mol")
    assert constants["Km"] == (pytest.approx(3.7, rel=0.02), "mM")


def test_a_law_holds_across_the_levels_of_a_category(tmp_path):
    s, top = np.tile(S, 2), np.repeat([47, 30], len(S))
    columns = {"strain": np.repeat(["wild", "mutant"], len(S)), "substrate": s}
    table = write_table(tmp_path / "rates.csv", columns | {"rate": noisy(top * s / (3.7 + s))})
    best = search(table, "--inputs", "strain,substrate")["best"]
    assert best["law"] == "Michaelis-Menten"
    assert "Km" in [each["name"] for each in best["constants"]]


def test_an_exact_table_is_named_too():
    length = np.linspace(0.2, 2, 12)
    (best,) = rivals(headed("period; length", 2 * np.pi * np.sqrt(length / 9.81), length))
    assert best.law == "simple pendulum"
    assert best.expression.constants[0].value == pytest.approx(9.81)


def test_another_pipeline_gets_the_laws_too():
    problem = headed("initial rate; substrate", noisy(47 * S / (3.7 + S)), S)
    best = rivals(problem, pipeline="commands:RANDOM_SUMS", settings={"finish.steps": "tidy"})[0]
    assert [label.name for label in best.labels] == ["Vmax", "Km"]


def test_knowledge_none_turns_it_off():
    problem = headed("initial rate; substrate", noisy(47 * S / (3.7 + S)), S)
    assert not any(each.law for each in rivals(problem, knowledge="none"))


def test_a_labs_own_law_joins_the_prior(tmp_path):
    base = tmp_path / "lab.toml"
    words = [
        "knowledge",
        "add",
        "haze = A*tanh(sqrt(dwell/tau))",
        str(base),
        "--constants",
        "A,tau",
    ]
    words += ["--meanings", "haze=haze of the film,dwell=dwell time,A=final haze,tau=setting time"]
    assert CliRunner().invoke(app, words).exit_code == 0
    problem = headed("Haze; Dwell time (min)", noisy(8 * np.tanh(np.sqrt(S / 9)), 0.03), S)
    options = {"settings": {"knowledge.embedder": "none"}, "knowledge": str(base)}
    best = rivals(problem, **options)[0]
    assert best.law == "your law haze"
    assert [tuple(label) for label in best.labels][1] == ("tau", "setting time", "min")
    assert best.expression.constants[1].value == pytest.approx(9, rel=0.2)


def test_a_learned_law_is_chosen_where_the_data_alone_would_not_find_it(tmp_path):
    def haze(x, scale):
        return 8 * np.tanh(np.sqrt(x / scale))

    options = {"settings": {"knowledge.embedder": "none"}, "learn": str(tmp_path / "lab.toml")}
    x = np.geomspace(0.1, 60, 60)
    first = headed("haze; dwell", noisy(haze(x, 9), 0.001), x)
    rivals(first, guesses=["c0*tanh(sqrt(dwell/c1))"], **options)
    later = headed("haze; dwell", noisy(haze(S, 5), 0.03), S)
    assert "tanh(sqrt" not in str(rivals(later)[0].expression)
    assert "tanh(sqrt" in str(rivals(later, **options)[0].expression)


@pytest.mark.skipif(not PUROMYCIN.exists(), reason="needs ../shared")
def test_puromycin_is_plain_michaelis_menten(tmp_path):
    words = ["run", PUROMYCIN, "--target", "rate", "--group", "state", "--out", tmp_path, "--json"]
    result = CliRunner().invoke(app, [*map(str, words), "--max-candidates", "3100"])
    assert json.loads(result.stdout)["best"]["law"] == "Michaelis-Menten"
