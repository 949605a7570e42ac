"""`srframe fit`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from srframe.cli import options as shared
from srframe.errors import InputError
from srframe.options import Use, pairs


@shared.with_options(Use.FIT)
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
    start: Annotated[
        str | None, Option(metavar="LIST", help="Starting values, as in b1=500,b2=1e-4.")
    ] = None,
    calibrator: Annotated[
        str, Option(metavar="NAME", help="The method of fitting.")
    ] = "least-squares",
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where to save the fit [srframe-runs/NUMBER].")
    ] = None,
    as_json: shared.Json = False,
    **given: Any,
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
        out=out,
        listeners=[view],
        **given,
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
    try:
        return {name: float(value) for name, value in pairs(text or "").items()}
    except ValueError as error:
        raise InputError(f"--start takes numbers, as in b1=500,b2=1e-4: {error}.") from None
