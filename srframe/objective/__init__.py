"""The one statistical model: how probable a formula is, given the data.

    length = -log prior(form) - log ∫ likelihood × prior(constants)

Lengths are in nats, and the shorter the better. docs/choosing.md has the equations.
"""
