"""Fitting formulas that the user has, and comparing them by the evidence."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from srframe.calibrate.formula import check_starts, fit_formula
from srframe.core import Context, Listener, Rival, RunOptions, Selection, for_fitting
from srframe.core.compiling import compiling_announced
from srframe.core.front import Candidate
from srframe.errors import InputError
from srframe.expr import Expression, name_constants, parse
from srframe.objective.evidence import Evidence
from srframe.problem.study import Study
from srframe.runs import storage
from srframe.runs.assessment import assess
from srframe.runs.record import FITTED, Run
from srframe.runs.stored_options import options_to_data
from srframe.runs.stored_study import study_to_data
from srframe.select.criterion import Hypothesis
from srframe.select.exact import labels_of
from srframe.select.finish import Result, as_found, fitted_to_all
from srframe.select.noise_model import infer_noise
from srframe.select.rivals import rivals_among
from srframe.select.selector import outliers_of, table_for


def fit_given(
    study: Study,
    texts: Sequence[str],
    start: Mapping[str, float],
    calibrator: str,
    options: RunOptions,
    listeners: Iterable[Listener],
    infers_noise: bool,
) -> Run:
    """One formula is fitted by least squares, as certified values are, unless `infers_noise`.

    Counts whose residuals rule that out are fitted as counts.
    """
    began, listeners, problem = time.monotonic(), list(listeners), study.problem
    forms = [name_constants(parse(text, problem.names, None)) for text in texts]
    check_starts(start, forms)

    def fitted(form: Expression) -> Hypothesis:
        own = {leaf.name: start[leaf.name] for leaf in form.constants if leaf.name in start}
        found = fit_formula(
            problem,
            form,
            start=own,
            calibrator=calibrator,
            seed=options.seed,
            jobs=options.jobs,
            listeners=listeners,
        )
        formula = problem.link.fitted_formula(found.expression)
        return Hypothesis(formula, 0.0, labels=labels_of(form), is_guess=True)

    hypotheses = list(map(fitted, forms))
    context, parts = for_fitting(problem, calibrator, options, listeners)
    with np.errstate(all="ignore"), compiling_announced(context.notify):
        answer = _compared(context, hypotheses) if infers_noise else None
        is_open = not infers_noise and problem.loss is None and problem.weights is None
        refuting = _refuting_least_squares(context, hypotheses) if is_open else None
        if refuting and refuting.noise.name == "poisson" and not refuting.outliers.any():
            answer, refuting = _compared(context, hypotheses), None
        if answer is None:
            study = replace(study, problem=replace(problem, loss=problem.loss or "squared"))
            answer = _alone(study, hypotheses[0])
        fields = assess(study, answer, {})
        if refuting:
            sign = "outliers" if refuting.outliers.any() else "noise that grows with the value"
            fields["warnings"].append(
                f"Least squares does not suit these residuals, which show {sign}. "
                "--loss auto allows for that."
            )
    parts["calibrator"].close()
    seconds = time.monotonic() - began
    return Run(
        "fit",
        options.seed,
        **fields,
        candidates=len(forms),
        unique=len(forms),
        seconds=seconds,
        stop_reason=FITTED,
    )


def save(study: Study, run: Run, options: RunOptions, folder: Path) -> Run:
    with storage.locked(folder):
        storage.refuse_saved_run(folder)
        storage.write(
            folder / storage.STUDY, study_to_data(study) | options_to_data(options, folder)
        )
        storage.write(folder / storage.RESULT, run.to_data())
    return replace(run, folder=folder)


def _alone(study: Study, hypothesis: Hypothesis) -> Result:
    problem, formula = study.problem, hypothesis.expression
    entry = Candidate(formula, problem.rows.loss_of(problem.predict(formula)))
    answer = as_found(problem, (entry,), "It is the formula that was given.")
    return replace(answer, rivals=(Rival(formula, labels=hypothesis.labels, is_guess=True),))


def _compared(context: Context, hypotheses: list[Hypothesis]) -> Result | None:
    table = table_for(context)
    inference = infer_noise(context, table, hypotheses)
    if not inference.leaders:
        if len(hypotheses) > 1:
            raise InputError(
                "The formulas cannot be compared: each has as many constants as there are rows."
            )
        return None
    rivals, evidence = rivals_among(context, inference.evidences, hypotheses)
    reason = "It is the most probable of the given formulas, each equally likely beforehand."
    selection = Selection(
        rivals,
        reason if len(rivals) > 1 else "It is the formula that was given.",
        (),
        evidence.noise,
        outliers_of(context.problem, evidence, rivals[0].expression),
    )
    return fitted_to_all(context, context.problem, selection)


def _refuting_least_squares(context: Context, hypotheses: list[Hypothesis]) -> Evidence | None:
    """The likeliest noise, where the evidence rules out the one that least squares assumes."""
    evidences = infer_noise(context, table_for(context), hypotheses).evidences
    is_plausible = any(e.noise.name == "absolute" and not e.outliers.any() for e in evidences)
    return None if is_plausible else evidences[0]
