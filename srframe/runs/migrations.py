"""Brings the files of earlier formats up to the current one, as they are read."""

from typing import Any

import numpy as np


def from_format_1(content: dict[str, Any]) -> dict[str, Any]:
    if "study" in content:
        content["study"]["sorts_rows"] = content["study"].pop("merges_repeats", False)
    if "front" in content:
        _result(content)
    if "engine" in content:
        _checkpoint(content["engine"])
    return content


def _result(run: dict[str, Any]) -> None:
    """The chosen formula had no rivals, and its noise could grow as a power of its value."""
    run |= {"others": [], "rivals": [run["chosen"]]}
    for uncertainty in filter(None, (equation["uncertainty"] for equation in run["front"])):
        growth = [uncertainty.pop(name) for name in ("size", "floor", "power")]
        uncertainty |= {"link": [0, 0.0], "growth": growth}


def _checkpoint(engine: dict[str, Any]) -> None:
    engine["is_seeded"] = False
    engine["parts"]["selector"] = {}
    proposer = engine["parts"]["proposer"]
    if "visits" in proposer.get("agent", {}):
        engine["parts"]["memory"] |= {
            "visits": _radix_cells(proposer["agent"].pop("visits")["tree"])
        }
    if {"outlook", "islands"} <= proposer.keys():
        # The noise is inferred anew from the elites.
        outlook, tally = proposer.pop("outlook"), proposer["tally"]
        proposer["progress"] = {
            "noise": ["", [0, 0.0], 0.0],
            "outliers": None,
            "best": None,
            "is_rough": outlook["is_rough"],
            "is_noise": outlook.get("is_noise", False),
            "last_gain": tally["explorer_work"] + tally["keeper_work"],
        }
        tally["main_work"] = tally.pop("keeper_work")
        proposer["in_flight"] = proposer.get("broods", [])
        for _, plan, _ in proposer["islands"]:
            softness = plan.pop("softness")
            plan["link"] = [int(softness > 0), softness]


def _radix_cells(trie: np.ndarray) -> list[np.ndarray]:
    """Each node of the old trie becomes an edge of one token, whose end leads to its children."""
    tokens, counts, children, siblings = trie.T
    columns = ((tokens, np.full(len(trie), -2)), (counts, 0 * counts), (2 * siblings, 2 * children))
    return [np.column_stack(pair).ravel() for pair in columns]
