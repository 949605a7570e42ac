import json
import multiprocessing
import tomllib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
from scripted_llm import ScriptedLlm
from typer.testing import CliRunner

from srframe.cli.app import app
from srframe.errors import InputError
from srframe.knowledge import Entry, add_entries, load_entries, locate, read_base
from srframe.knowledge.files import SHIPPED

SAMPLE = Path(__file__).parent / "samples" / "version-1.toml"


def knowledge(*words):
    return CliRunner().invoke(app, ["knowledge", *map(str, words)])


def entry(formula="a*b", meanings=("width", "height"), target="area"):
    key = [{"name": n, "meaning": m} for n, m in zip("ab", meanings, strict=True)]
    return Entry(target=target, meaning="a size", formula=formula, key=key)


def test_the_stored_sample_opens():
    flux, saturation = load_entries([SAMPLE])
    assert (flux.unit, flux.key[0].unit) == ("Pa", "kg/m**3")
    assert [leaf.name for leaf in saturation.expression.constants] == ["K"]


def test_the_shipped_bases_are_sound_and_explained():
    entries = load_entries(locate("general,car-following"))
    assert len(entries) >= 150
    assert all(entry.content and entry.reflection and entry.source for entry in entries)
    assert knowledge("check").exit_code == 0


@pytest.mark.parametrize(
    ("old", "new", "field"),
    [
        ('unit = "Pa"', 'unit = "J"', "unit"),
        ('unit = "m/s"', 'unit = "furlongz"', "key[2].unit"),
        ('"rho*v**2"', '"rho + v"', "formula"),
        ('"rho*v**2"', '"rho*v*w"', "formula"),
        ('"rho*v**2"', "\"__import__('os').getcwd()\"", "formula"),
        ('"rho*v**2"', '"rho**2"', "key"),
        ('meaning = "inertial stress of a stream"', "", "meaning"),
        ("reflection =", "lesson =", "lesson"),
    ],
)
def test_a_bad_entry_is_named_by_file_and_field(tmp_path, old, new, field):
    path = tmp_path / "mine.toml"
    path.write_text(SAMPLE.read_text().replace(old, new))
    result = knowledge("check", path)
    assert result.exit_code == 2
    assert f"mine.toml, entry 1 (momentum_flux), field {field}: " in result.stderr
    assert [entry.target for entry in read_base(path).entries] == ["saturation"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"version = 2", "reads version 1"),
        (b"[[entry]]", "field version"),
        (b"version = 1\n[entry]", "[[entry]]"),
        (b"version = 1\nx = ", "TOML"),
        (b"\xff\xfe", "TOML"),
        (b"a = " + b"[" * 5000, "TOML"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_refused_and_left_alone(tmp_path, content, cause):
    path = tmp_path / "mine.toml"
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"mine\.toml") as refusal:
        add_entries(path, [entry()])
    assert cause in str(refusal.value)
    assert path.read_bytes() == content


def test_adding_keeps_the_users_text_and_skips_what_is_known(tmp_path):
    path = tmp_path / "mine.toml"
    before = b"\xef\xbb\xbf" + SAMPLE.read_bytes().replace(b"\n", b"\r\n").rstrip()
    path.write_bytes(before)
    assert len(add_entries(path, [entry()])) == 1
    assert add_entries(path, [entry("2*b*a", ("height", "width"), "other")]) == []
    assert [e.target for e in add_entries(path, [entry("a/b")])] == ["area_2"]
    assert path.read_bytes().startswith(before)
    assert len(load_entries([path])) == 4


def test_writers_at_once_lose_nothing(tmp_path):
    batches = [[entry(f"a**{power}*b")] for power in range(2, 18)]
    with ProcessPoolExecutor(4, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(add_entries, [tmp_path / "base"] * len(batches), batches))
    stored = load_entries(locate(str(tmp_path / "base")))
    assert {e.formula for e in stored} == {batch[0].formula for batch in batches}


def test_shipped_bases_are_never_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "link.toml").symlink_to(SHIPPED / "physics.toml")
    for path in ("physics", "general", SHIPPED, SHIPPED / "new.toml", "link.toml"):
        with pytest.raises(InputError, match="shipped"):
            add_entries(path, [])


def test_add_splits_a_formula_into_entries(tmp_path):
    words = ["add", "rate = A*exp(-E/(R*T))*S/(K + S)", "--to", tmp_path / "mine.toml", "--json"]
    words += ["--constants", "A,R,K", "--units", "T=K,E=J/mol", "--meanings", "S=substrate"]
    added = json.loads(knowledge(*words).stdout)["entries"]
    assert {"K + S", "exp(-E/(R*T))"} < {entry["formula"] for entry in added}
    assert added[-1]["target"] == "rate"
    assert not any(entry["model_written"] for entry in added)
    assert json.loads(knowledge(*words).stdout)["entries"] == []
    listed = json.loads(knowledge("list", tmp_path / "mine.toml", "--json").stdout)
    assert listed["entries"] == added


def test_add_lets_a_model_name_the_parts(tmp_path):
    reply = 'gap = y - x  # the "rise"\x1b[2J\nfalse_part = x*y  # not in the formula'
    with ScriptedLlm(reply) as llm:
        knowledge("add", "z = w*exp(y - x)", tmp_path / "mine.toml", "--llm", llm.url)
    stored = {e["target"]: e for e in tomllib.loads((tmp_path / "mine.toml").read_text())["entry"]}
    assert stored["gap"]["meaning"] == 'the "rise" [2J'
    assert stored["gap"]["model_written"]
    assert "false_part" not in stored


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["y = m + v", "--units", "m=kg,v=m/s"], "unlike units"),
        (["p = m*v", "--units", "m=kg,v=m/s,p=J"], "not J"),
        (["p = m*v", "--meanings", "w=width"], "no such name"),
        (["p = m"], "must combine"),
        (["p = open('x')"], "unknown function"),
    ],
)
def test_add_refuses_a_bad_formula(tmp_path, words, cause):
    result = knowledge("add", *words, "--to", tmp_path / "mine.toml")
    assert result.exit_code == 2
    assert cause in result.stderr
    assert not (tmp_path / "mine.toml").exists()


def test_an_unknown_base_lists_the_known_ones():
    result = knowledge("list", "astrology")
    assert result.exit_code == 2
    assert "engineering" in result.stderr
