"""What the engine expects of a Calibrator."""

import numpy as np

from srframe.testing.contract import Contract, as_stored, batch_of, require

_FORMS = ("c0*x1*x2 + c1", "x1 + x2", "c0*log(-x1**2)", "c0*x2**c1", "c0")


class CalibratorContract(Contract):
    role = "calibrator"

    def test_returns_each_form_in_order_with_its_constants_filled_in(self) -> None:
        with self.built() as calibrator:
            batch = batch_of(calibrator, *_FORMS)
            before = list(batch)
            fits = calibrator.calibrate(batch)
        require(list(batch) == before, "The proposed batch must be left as it is.")
        require(len(fits) == len(batch), "There must be one fit an expression.")
        for proposed, (fitted, loss) in zip(batch, fits, strict=True):
            require(fitted.variables == proposed.variables, "Fits must keep the batch's order.")
            is_filled = all(leaf.value is not None for leaf in fitted.constants)
            require(is_filled or not loss < np.inf, "Every constant of a valid fit needs a value.")

    def test_finds_linear_and_nonlinear_constants(self) -> None:
        with self.built() as calibrator:
            batch = batch_of(calibrator, "c0*x1*x2 + exp(c1*x1)")
            ((fitted, _),) = calibrator.polish(calibrator.calibrate(batch).batch)
        problem = calibrator.problem
        is_close = np.allclose(problem.predict(fitted), problem.y, rtol=1e-4)
        require(is_close, f"Expected 2.5 and -0.7: {fitted}")

    def test_reports_the_loss_on_the_rows_of_the_batch(self) -> None:
        with self.built() as calibrator:
            rows = calibrator.context.rows.take(np.arange(30))
            ((fitted, loss),) = calibrator.calibrate(batch_of(calibrator, _FORMS[0]).on(rows))
        predictions = calibrator.problem.predict(fitted, rows)
        expected = rows.loss_of(predictions)
        require(np.isclose(loss, expected, atol=0), "A loss is batch.rows.loss_of(predictions).")

    def test_marks_a_formula_with_no_value_as_invalid(self) -> None:
        with self.built() as calibrator:
            losses = calibrator.calibrate(batch_of(calibrator, *_FORMS)).losses
        require(not losses[2] < np.inf, "A formula that is not finite has an infinite loss.")
        require(losses[0] < np.inf, "One invalid formula must not spoil the others.")

    def test_goes_on_from_its_state(self) -> None:
        with self.built() as calibrator, self.built() as resumed:
            calibrator.calibrate(batch_of(calibrator, *_FORMS))
            resumed.restore(as_stored(calibrator.state()))
            resumed.rng.bit_generator.state = calibrator.rng.bit_generator.state
            first, second = (
                part.calibrate(batch_of(part, "c0*sin(c1*x1)", "c0*x1")).losses
                for part in (calibrator, resumed)
            )
        require(np.array_equal(first, second), "The same state and seed must give the same fits.")
