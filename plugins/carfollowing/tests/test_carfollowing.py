import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sympy
from scipy.optimize import least_squares
from srframe_carfollowing.calibration import calibrate_thoroughly
from srframe_carfollowing.cli import app
from srframe_carfollowing.comparison import compare
from srframe_carfollowing.models import CLASSICS, CONSTANTS, read_model
from srframe_carfollowing.ngsim import extract_pairs
from srframe_carfollowing.pairs import pairs_of, read_pairs
from srframe_carfollowing.simulator import Simulator, compile_models
from srframe_carfollowing.synthetic import simulate_pairs
from typer.testing import CliRunner

from srframe.core import RunOptions, assemble
from srframe.errors import InputError

DATA = Path(os.environ.get("SRFRAME_DATA", Path(__file__).parents[4] / "shared" / "data"))


@pytest.fixture(scope="module")
def table():
    """IDM's drivers, 35 to fill more than one block, of unequal lengths and one with a hole."""
    rows = simulate_pairs(read_model("IDM"), count=35, seconds=30)
    rows = rows[rows["time"] < 12 + rows["pair"].astype(int) / 2]
    return rows[~((rows["pair"] == "030") & rows["time"].between(8, 11))]


def helly_gaps(rows, k1, k2, s0):
    """A plain loop over one pair's rows."""
    gaps, earlier = [], None
    for row in rows.itertuples():
        if earlier is None or row.time - earlier.time > 0.6:
            x, v = row.follower_position, row.follower_speed
        else:
            v = max(0, v + 0.5 * (k1 * (earlier.leader_speed - v) + k2 * (gaps[-1] - s0)))
            x += 0.5 * v
        gaps.append(row.leader_position - row.leader_length - x)
        earlier = row
    return np.array(gaps)


def test_the_simulator_agrees_with_a_plain_loop(table):
    pairs = pairs_of(table)
    constants = np.random.default_rng(0).uniform(0.1, 1, (1, len(pairs), 3)) * [1, 1, 40]
    (gaps,), (speeds,) = Simulator(pairs).run(compile_models([read_model("Helly")]), constants)
    assert (speeds[pairs.observed] == 0).any()
    for place, (_, rows) in enumerate(table.groupby("pair")):
        expected = helly_gaps(rows, *constants[0, place])
        np.testing.assert_allclose(gaps[place][pairs.observed[place]], expected, atol=1e-9)


def test_calibration_matches_scipy_within_the_bounds(table):
    pairs, bounds = pairs_of(table), ([0.1, 0.1, 1], [1, 1, 10])
    found = calibrate_thoroughly(Simulator(pairs), read_model("Helly"), CONSTANTS)
    assert (found.constants >= bounds[0]).all()
    assert (found.constants <= bounds[1]).all()
    for place in (0, 29, 34):
        rows = table[table["pair"] == pairs.labels[place]]
        true = pairs.gap[place][pairs.observed[place]]
        reference = least_squares(
            lambda c, rows=rows, true=true: helly_gaps(rows, *c) - true,
            [0.5, 0.5, 5],
            bounds=bounds,
        )
        ours = np.sum((helly_gaps(rows, *found.constants[0, place]) - true) ** 2)
        assert ours <= 2 * reference.cost * 1.001


def test_no_difference_is_taken_across_a_hole(table):
    pairs = pairs_of(table)
    assert len(pairs.problem()) == len(table) - 35 - 1
    verdict = compare({"IDM": read_model("IDM")}, pairs.named(["030"]))["IDM"]
    assert verdict.gap_errors[0] < 1e-6


def test_collisions_and_undefined_models_are_counted(table):
    models = {"reckless": read_model("a"), "undefined": read_model("sqrt(dv - 99*v)")}
    for verdict in compare(models, pairs_of(table)).values():
        assert verdict.summary()["collisions"] == 35


def test_a_table_as_people_save_it_reads_the_same(table, tmp_path):
    saved = table.sample(frac=1, random_state=0).assign(leader_speed=lambda t: 3.6 * t.leader_speed)
    saved = saved.rename(columns={"leader_speed": "Leader_Speed [km/h]", "time": "TIME"})
    saved.assign(pair="p" + saved["pair"]).to_csv(tmp_path / "p.csv", sep=";", decimal=",")
    read, clean = read_pairs(tmp_path / "p.csv"), pairs_of(table)
    np.testing.assert_allclose(read.problem().X, clean.problem().X, atol=1e-9)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda t: t.drop(columns="leader_length"), "no column 'leader_length'"),
        (lambda t: t.assign(follower_position=t.leader_position), "not behind its leader"),
        (lambda t: t.assign(time=t.time.round()), "two different rows"),
        (lambda t: t[t.time < 1], "without a hole"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(table, tmp_path, spoil, cause):
    spoil(table).to_csv(tmp_path / "p.csv", index=False)
    result = CliRunner().invoke(app, ["compare", str(tmp_path / "p.csv")])
    assert result.exit_code == 2
    assert cause in result.stderr


def test_pairs_are_extracted_from_ngsim_rows(tmp_path):
    def vehicle(number, ahead, start, origin, lanes=1):
        frames = np.arange(1, 101)
        return pd.DataFrame(
            {
                "Vehicle_ID": number,
                "Frame_ID": frames,
                "Global_Time": origin + 100 * frames,
                "Local_Y": start + 3.0 * frames,
                "v_length": 15.0,
                "v_Vel": 30.0,
                "Lane_ID": lanes,
                "Preceding": ahead,
                "Location": "us-101",
            }
        )

    first, second = 1118846979700, 1118847869000
    leaves_lane = np.where(np.arange(100) < 30, 1, 2)
    vehicles = [vehicle(1, 0, 200, first), vehicle(2, 1, 135, first), vehicle(2, 1, 135, first)]
    vehicles += [vehicle(3, 2, 50, first, leaves_lane)]
    vehicles += [vehicle(1, 0, 500, second), vehicle(2, 1, 385, second)]
    pd.concat(vehicles).sample(frac=1, random_state=0).to_csv(tmp_path / "n.csv", index=False)
    pairs = pairs_of(extract_pairs(tmp_path / "n.csv", least_seconds=5))
    assert pairs.labels == ("1-2-1", "2-2-1")
    np.testing.assert_allclose(pairs.gap, np.full((2, 20), [[50], [100]]) * 0.3048)
    np.testing.assert_allclose(pairs.speed, 30 * 0.3048)
    with pytest.raises(InputError, match="us-101"):
        extract_pairs(tmp_path / "n.csv", location="i-80")

    def saved(rows, **changes):
        pd.concat(rows).assign(**changes).to_csv(tmp_path / "n.csv", index=False)
        return pairs_of(extract_pairs(tmp_path / "n.csv", least_seconds=5))

    southbound = saved(vehicles, Local_Y=lambda rows: 2000 - rows["Local_Y"])
    np.testing.assert_allclose(southbound.gap, pairs.gap)
    assert (np.diff(southbound.position) > 0).all()
    np.testing.assert_allclose(saved(vehicles[:4], Global_Time="1.11885E+12").gap, pairs.gap[:1])
    with pytest.raises(InputError, match="Global_Time is rounded"):
        saved(vehicles, Global_Time="1.11885E+12")


@pytest.mark.parametrize("objective", ["trajectory", "one-step"])
def test_the_parts_rank_the_true_model_first_and_refuse_too_many_constants(
    table, tmp_path, objective
):
    table.to_csv(tmp_path / "p.csv", index=False)
    problem = read_pairs(tmp_path / "p.csv").problem()
    settings = {"calibrator.pairs": str(tmp_path / "p.csv"), "calibrator.objective": objective}
    parts = assemble(problem, RunOptions(pipeline="carfollowing", settings=settings)).parts
    models = [*CLASSICS, "a", f"{CLASSICS['IDM']} + k1*dv"]
    fits = parts["calibrator"].calibrate(problem.batch([read_model(text) for text in models]))
    scores = parts["scorer"].score(fits)
    assert scores[0] > max(scores[1:3]) >= min(scores[1:3]) > scores[3] > scores[4] == 0
    assert fits.losses[0] < 1e-4


def test_a_search_recovers_helly_from_simulated_pairs(tmp_path):
    table, run = str(tmp_path / "p.csv"), tmp_path / "run"
    CliRunner().invoke(app, ["simulate", "--model", "helly", "--pairs", "8", "--out", table])
    words = ["search", table, "--max-candidates", "5000", "--jobs", "1", "--out", str(run)]
    result = CliRunner().invoke(app, [*words, "--set", "knowledge.embedder=none", "--json"])
    judged = json.loads(result.stdout)["closed_loop"]
    found = judged["models"]["found"]
    assert (judged["pairs"], judged["held_out"], found["constants"]) == (4, True, 3)
    assert found["gap_rmse"] < 1e-6 < judged["models"]["IDM"]["gap_rmse"]
    assert sympy.sympify(found["formula"]).is_polynomial(*sympy.symbols("s dv"))
    assert (run / "trajectories.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.skipif(not (DATA / "ngsim").exists(), reason="needs the NGSIM pairs")
def test_the_real_pairs_have_one_hole():
    pairs = read_pairs(DATA / "ngsim" / "pairs.csv")
    stretches = (pairs.begins & pairs.observed).sum(axis=1)
    assert (len(pairs), pairs.step) == (108, 0.5)
    assert [pairs.labels[place] for place in np.flatnonzero(stretches > 1)] == ["0820-19-15"]
