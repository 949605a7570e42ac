"""`srframe fit`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from srframe.cli import options as shared
from srframe.errors import InputError


def fit(
    data: Annotated[Path, Argument(metavar="DATA", help="A table or a problem.toml.")],
    formula: Annotated[
        list[str],
        Option(
            "--formula",
            metavar="FORMULA",
            help="Each name that is no column is a constant. Repeat to compare.",
        ),
    ],
    target: Annotated[
        str | None,
        Option(metavar="COL", help="The column to fit [the last that the formula does not use]."),
    ] = None,
    start: Annotated[
        str | None, Option(metavar="LIST", help="Starting values, as in b1=500,b2=1e-4.")
    ] = None,
    calibrator: Annotated[
        str, Option(metavar="NAME", help="The method of fitting.")
    ] = "least-squares",
    group: shared.Group = None,
    weights: shared.Weights = None,
    errors: shared.Errors = None,
    loss: shared.Loss = None,
    define: shared.Define = None,
    test: shared.Test = None,
    sheet: shared.Sheet = None,
    decimal: shared.Decimal = None,
    encoding: shared.Encoding = None,
    missing: shared.Missing = None,
    seed: shared.Seed = None,
    jobs: shared.Jobs = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where to save the fit [srframe-runs/NUMBER].")
    ] = None,
    as_json: shared.Json = False,
) -> None:
    """Fit given formulas, with standard errors, and compare them."""
    from srframe.report.progress import ProgressView
    from srframe.report.terminal import print_fit
    from srframe.runs import api

    view = ProgressView()
    fitted = api.fit(
        data,
        formula,
        start=_starts(start),
        calibrator=calibrator,
        seed=seed or 0,
        jobs=jobs,
        out=out,
        listeners=[view],
        target=target,
        group=group,
        weights=weights,
        errors=errors,
        loss=loss,
        custom_operators=shared.split_pairs(",".join(define or ()), "--define") or None,
        test=test,
        sheet=sheet,
        decimal=decimal,
        encoding=encoding,
        missing=missing,
    )
    try:
        fitted = fitted if out else fitted.saved(None)
    except (InputError, OSError) as error:
        view.say(f"The fit is not saved. {error}")
    for note in fitted.data_notes:
        view.say(note)
    if as_json:
        shared.print_json(fitted.summary())
    else:
        print_fit(fitted)


def _starts(text: str | None) -> dict[str, float]:
    pairs = shared.split_pairs(text, "--start")
    try:
        return {name: float(value) for name, value in pairs.items()}
    except ValueError as error:
        raise InputError(f"--start takes numbers, as in b1=500,b2=1e-4: {error}.") from None
