"""Find both equations of a predator-prey system from a simulated trajectory."""

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

import srframe


def rates(_, state):
    hares, lynxes = state
    return [1.1 * hares - 0.4 * hares * lynxes, 0.1 * hares * lynxes - 0.4 * lynxes]


times = np.linspace(0, 30, 150)
states = solve_ivp(rates, (0, 30), [10, 5], t_eval=times).y
X = pd.DataFrame(states.T, columns=["hares", "lynxes"])
Y = pd.DataFrame(np.transpose(rates(times, states)), columns=["d_hares", "d_lynxes"])

model = srframe.SymbolicRegressor(max_candidates=5000).fit(X, Y)
for run in model.run_:
    print(run.best.formula.target, "=", run.best.formula.display())
assert model.score(X, Y) > 0.999999
