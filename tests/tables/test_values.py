"""Codes for missing values, dates, and rows that must keep their place."""

import numpy as np
import pandas as pd
import pytest

from srframe.errors import InputError
from srframe.problem.problem_file import load_problems
from srframe.tables import readers
from srframe.tables.readers import read_table, table_of

NAN = np.nan


def saved(tmp_path, text):
    (path := tmp_path / "data.csv").write_bytes(text.encode())
    return path


@pytest.mark.parametrize(
    ("others", "codes"),
    [
        ([1.2, 3.4, 2.2], [-999]),
        ([-40, 12, 35, -8], [-9999, -999]),
        ([950, 1013, 4000], [-999]),
        ([-300, -290, -280], [-999.9, -999.9]),
        (range(20, 80, 5), [999, 9999]),
        (np.linspace(-500, 500, 100), [-999.25]),
        ([0.5, np.inf], [np.float32(-99.9)]),
    ],
)
def test_a_code_far_from_the_other_values_is_missing(others, codes):
    table = table_of({"x": [*others, *codes]})
    np.testing.assert_array_equal(table.columns[0].values, [*others, *[NAN] * len(codes)])
    assert f"{len(codes)} cell" in table.notes[0] and "--missing none" in table.notes[0]
    assert not np.isnan(table_of({"x": [*others, *codes]}, missing=[]).columns[0].values).any()


@pytest.mark.parametrize(
    "values",
    [
        range(-999, 50),
        range(1000),
        [9, 99, 999],
        [-999, -700, -420, -100],
        [-99, -96, -91, -84],
        [1, 2, -998],
    ],
)
def test_the_same_number_among_its_like_is_data(values):
    table = table_of({"x": list(values)})
    assert table.columns[0].values.tolist() == list(values) and not table.notes


def test_named_values_replace_the_codes(tmp_path):
    path = saved(tmp_path, "g,x,y\na,-1,1\nb,N.D.,2\n-1,3,3\na,4,-999\nb,5,5\na,6,6\nb,7,7\n")
    (tmp_path / "p.toml").write_text('data = "data.csv"\ngroup = "g"\nmissing = [-1, "n.d."]')
    for (study,) in (
        load_problems(tmp_path / "p.toml"),
        load_problems(path, group="g", missing="-1,n.d."),
    ):
        assert study.problem.y.tolist() == [-999, 5, 6, 7]


def test_a_group_may_be_called_like_a_code():
    assert table_of({"g": [1, 2, -999]}, ["g"]).column("g").labels().tolist() == ["1", "2", "-999"]


DAYS = pd.to_datetime(["2024-02-27", "2024-03-01", "2024-03-13"])
HOURS = pd.to_datetime(["2024-03-13 00:00", "2024-03-13 03:00", "2024-03-13 15:00"])
FORMS = "%Y-%m-%d|%Y/%m/%d|%d/%m/%Y|%m/%d/%Y|%d.%m.%Y|%m/%d/%y|%d.%m.%y|%d-%b-%y|%d %B %Y|%b %d, %Y"
CLOCKS = (
    "%Y-%m-%dT%H:%M:%SZ|%Y-%m-%d %H:%M:%S.%f|%d/%m/%Y %H:%M|%m/%d/%Y %I:%M:%S %p|%H:%M|%I:%M %p"
)


def elapsed(tmp_path, cells, **options):
    text = "when;y\n" + "".join(f"{cell};{row}.5\n" for row, cell in enumerate(cells))
    (study,) = load_problems(saved(tmp_path, text), **options)
    return study.problem.inputs[0].label, study.problem.X[:, 0].tolist()


@pytest.mark.parametrize("form", FORMS.split("|"))
def test_dates_are_days_since_the_first(tmp_path, form):
    assert elapsed(tmp_path, DAYS.strftime(form)) == ("when [days since 2024-02-27]", [0, 3, 15])


@pytest.mark.parametrize("form", CLOCKS.split("|"))
def test_times_within_a_day_are_hours(tmp_path, form):
    label, values = elapsed(tmp_path, HOURS.strftime(form))
    assert label.startswith("when [hours since") and values == [0, 3, 15]


@pytest.mark.parametrize(
    ("cells", "stated", "values"),
    [
        (["2024-03-31T01:00+01:00", "2024-03-31T06:00+02:00"], "hours since 2024-03-31", [0, 4]),
        (["3/13/2024", "3/13/2024 6:00", "soon"], "hours since 2024-03-13", [0, 6]),
        (["Jan 2024", "Mar 2024"], "days since 2024-01-01", [0, 60]),
        (["1610-01-07", "1610-01-17"], "days since 1610-01-07", [0, 10]),
        (["0:05:00", "0:20:30"], "minutes since 0:00:00", [5, 20.5]),
        (["14:30:00", "14:30:45.5"], "seconds since 14:30:00", [0, 45.5]),
    ],
)
def test_other_dates_and_times(tmp_path, cells, stated, values):
    assert elapsed(tmp_path, cells) == (f"when [{stated}]", values)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["01/02/2024", "01/03/2024"], "day or the month first"),
        (["13/02/2024", "02/14/2024"], "day or the month first"),
        (["23:40", "23:50", "0:00", "0:10"], "pass midnight"),
    ],
)
def test_ambiguous_dates_and_times_are_refused(tmp_path, cells, cause):
    with pytest.raises(InputError, match=cause):
        elapsed(tmp_path, cells)


@pytest.mark.parametrize("kind", ["csv", "xlsx", "parquet"])
def test_dates_are_an_input_when_named_or_alone(tmp_path, kind):
    frame, path = (
        pd.DataFrame({"x": [4, 5, 7], "y": [1, 2, 3], "day": DAYS}),
        tmp_path / f"a.{kind}",
    )
    getattr(frame, f"to_{kind}".replace("xlsx", "excel"))(path, index=False)

    def inputs(**options):
        (study,) = load_problems(path, **options)
        assert study.problem.target.name == "y"
        return dict(zip(study.problem.names, study.problem.X.T.tolist(), strict=True))

    assert inputs() == {"x": [4, 5, 7]}
    assert inputs(inputs="day") == {"day": [0, 3, 15]}
    assert inputs(guesses="c0*day") == inputs(required="day") == {"x": [4, 5, 7], "day": [0, 3, 15]}
    assert inputs(inputs="day", units={"day": "h", "y": "1"}, constants={"k": {"unit": "h"}}) == {
        "day": [0, 72, 360]
    }


def test_dates_that_are_packed_into_a_number(tmp_path):
    (study,) = load_problems(saved(tmp_path, "Date,y\n20240227,1\n20240301,2\n20240313,4\n"))
    assert study.problem.X[:, 0].tolist() == [0, 3, 15]


@pytest.mark.parametrize("arrow_bytes", [0, 10**9], ids=["as large", "as small"])
@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("x\n1\n\n3\n", [1, NAN, 3]),
        ("x\r\n\r\n2\r\n3\r\n\r\n", [NAN, 2, 3]),
        ('x\n1\n""\n3\n""\n', [1, NAN, 3, NAN]),
        ("x\n-\n2\nNA\n-\n5\n", [NAN, 2, NAN, NAN, 5]),
        ("x,z\n1,1\n,\nNA,NA\n4,4\n,\n", [1, NAN, NAN, 4]),
        ("x,z\n\n1,1\n\n2,2\n", [1, 2]),
        ("x,z\nm,-\n1,1\n", [1]),
        ("x\n#DIV/0!\n2\n3\n", [NAN, 2, 3]),
        ("|x|z|\n|-|-|\n|1|1|\n", [1]),
    ],
)
def test_rows_keep_their_place_for_a_prediction(tmp_path, monkeypatch, arrow_bytes, text, values):
    monkeypatch.setattr(readers.text, "_ARROW_BYTES", arrow_bytes)
    table = read_table(saved(tmp_path, text), keeps_empty_rows=True)
    np.testing.assert_array_equal(table.column("x").values, values)
