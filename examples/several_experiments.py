"""Find one rate law for three enzymes, each with its own constants. The data is simulated."""

from pathlib import Path

import pandas as pd

import srframe

table = pd.read_csv(Path(__file__).with_name("enzyme.csv"))
X, y = table[["substrate [mmol/L]"]], table["rate [umol/s]"]

model = srframe.SymbolicRegressor(max_candidates=2000)
model.fit(X, y, groups=table["enzyme"], errors=table["rate error"])

print(model.run_.best.formula.display())
print(pd.DataFrame(model.run_.best.constants()))
assert model.score(X, y, groups=table["enzyme"]) > 0.999
