"""Arrays and the frames of every library take one path."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from commands import uniform

import srframe
from srframe.tables.readers import table_of

A, B = uniform(2, 30)
FRAMES = {
    "pandas": pd.DataFrame,
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas on arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "pyarrow": pa.table,
    "batch": pa.record_batch,
    "dict": dict,
}
each_frame = pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)


def regressor(**options):
    return srframe.SymbolicRegressor(max_candidates=200, n_jobs=1, **options)


@each_frame
def test_names_come_from_the_schema(frame):
    X = frame({"mass [kg]": A, "speed": B})
    model = regressor().fit(X, frame({"p": A * B}))
    assert str(model.sympy()) == "mass*speed" and model.run_.best.formula.target == "p"
    assert model.feature_names_in_.tolist() == ["mass [kg]", "speed"]
    assert f"{A[0]:.4f}"[:5] not in model.export()
    np.testing.assert_allclose(model.predict(X), A * B)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame({"speed": B, "mass [kg]": A}))


@each_frame
def test_nulls_are_missing_and_labels_are_kept(frame):
    columns = {"n": [1, None, 2**60 + 1], "ok": [True, None, False], "site": ["p", None, "q"]}
    table = table_of(frame(columns))
    np.testing.assert_array_equal(table.column("n").values, [1, np.nan, 2.0**60])
    np.testing.assert_array_equal(table.column("ok").values, [1, np.nan, 0])
    assert table.column("ok").labels().tolist() == ["True", "", "False"]
    assert table.column("site").labels().tolist() == ["p", "", "q"]
    with pytest.raises(ValueError, match="NaN"):
        regressor().fit(frame({"n": columns["n"]}), [1, 2, 3])
    with pytest.raises(ValueError, match="'site' holds text"):
        regressor().fit(frame({"site": columns["site"]}), [1, 2, 3])


def test_categories_that_are_numbers_keep_their_labels():
    frame = pd.DataFrame({"batch": pd.Categorical([7, 9, 7])})
    for data in (frame, pa.table(frame)):
        assert table_of(data).column("batch").cells.spellings.tolist() == ["7", "9", "7"]


@pytest.mark.parametrize(
    "series", [pd.Series, pl.Series, pa.array, lambda x: pa.chunked_array([x])]
)
def test_a_series_of_any_library_serves_for_each_argument(series):
    slopes, labels = np.tile([2.0, 5.0], 15), series(["None", "NA"] * 15)
    model = regressor().fit(A[:, None], series(slopes * A), series(B), groups=labels)
    assert model.run_.best.formula.target == "y"
    np.testing.assert_allclose(model.predict(A[:, None], groups=labels), slopes * A)
    with pytest.raises(ValueError, match="groups is missing in row 29"):
        regressor().fit(A[:, None], A, groups=series(["a"] * 29 + [None]))


def test_masked_values_are_missing():
    masked = np.ma.masked_equal(np.where(np.arange(30) == 4, -5, A), -5)
    for arguments in ((masked[:, None], A), (A[:, None], masked), (A[:, None], A, masked)):
        with pytest.raises(ValueError, match="NaN"):
            regressor().fit(*arguments)
    model = regressor(missing=np.nan).fit(masked[:, None], 2 * A)
    assert str(model.sympy()) == "2*x1" and "1 of 30 rows" in model.run_.data_notes[0]
    assert np.isnan(model.predict(masked[:, None])).nonzero()[0].tolist() == [4]
    fitted = srframe.fit({"x": masked, "y": 2 * A}, "k*x")
    assert fitted.constants["k"] == pytest.approx(2) and "1 of 30" in fitted.data_notes[0]


def test_the_estimator_leaves_out_codes_and_says_so():
    coded = np.where(np.arange(30) == 4, -999, A)[:, None]
    with pytest.warns(UserWarning, match="-999 is far"):
        model = regressor().fit(coded, 2 * A)
    assert str(model.sympy()) == "2*x1"
    with pytest.warns(UserWarning, match="-999 is far"):
        np.testing.assert_array_equal(model.predict([[-999], [4]]), [np.nan, 8])
    assert regressor(missing="none").fit(coded, 2 * coded[:, 0]).run_.best.train.rows == 30


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_dates_in_a_frame_keep_their_origin(frame, tmp_path):
    days = np.datetime64("2024-03-01", "ms") + np.arange(20) * np.timedelta64(1, "D")
    regressor(out=tmp_path).fit(frame({"day": days}), 3.0 * np.arange(20))
    model = srframe.SymbolicRegressor.load(tmp_path)
    np.testing.assert_allclose(model.predict(frame({"day": days[10:12]})), [30, 33])
