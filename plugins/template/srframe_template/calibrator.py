import numpy as np
from scipy.optimize import least_squares

from srframe.core import Batch, Calibrator, Fits, Rows
from srframe.expr import Expression


class TrustRegion(Calibrator):
    """Fits each expression with SciPy's trust-region least squares."""

    def calibrate(self, batch: Batch) -> Fits:
        return Fits.measure([self.fit(expression, batch.rows) for expression in batch], batch)

    def fit(self, form: Expression, rows: Rows) -> Expression:
        scales = np.sqrt(rows.weights / rows.baseline)

        def residuals(values: np.ndarray) -> np.ndarray:
            return (self.problem.predict(form.with_values(values), rows) - rows.y) * scales

        values = [1.0 if leaf.value is None else leaf.value for leaf in form.constants]
        with np.errstate(all="ignore"):
            if values and np.isfinite(residuals(values)).all():
                values = least_squares(residuals, values, x_scale="jac", gtol=1e-15, max_nfev=50).x
        return form.with_values(values)
