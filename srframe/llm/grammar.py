"""Grammars for formulas, in GBNF, which llama.cpp, vLLM and the embedded server all read."""

import json
from collections.abc import Collection, Iterable

from srframe.expr import OPERATORS

MAX_NESTING = 3
MAX_TERMS = 8
MAX_INNER_TERMS = 3
MAX_FACTORS = 4


def formula_rules(names: Iterable[str], operators: Collection[str], constants: int = 10) -> str:
    """Rules whose `formula` is a formula in the names, the operators and c0, c1, ...

    Nesting and length are bounded, since a small model that may go on often does. With no
    `constants`, formulas have only names and numbers.
    """
    calls = [OPERATORS[name] for name in operators if not OPERATORS[name].sign]
    signs = _choice(f" {OPERATORS[name].sign} " for name in ("add", "sub") if name in operators)
    times = _choice(OPERATORS[name].sign for name in ("mul", "div") if name in operators)
    leaves = [*names, *(f"c{index}" for index in range(constants))]
    rules = [
        "formula ::= sum0",
        f"leaf ::= {_choice(leaves)} | number",
        'number ::= ("0" | [1-9] [0-9]? [0-9]?) ("." [0-9] [0-9]?)?',
    ]
    for level in range(MAX_NESTING + 1):
        atom, inner = "leaf", f"sum{level + 1}"
        if level < MAX_NESTING:
            atom += f' | "(" {inner} ")"'
            for arity, arguments in ((1, inner), (2, f'{inner} ", " {inner}')):
                if heads := _choice(f"{entry.name}(" for entry in calls if entry.arity == arity):
                    atom += f' | {heads} {arguments} ")"'
        exponent = f' ("**" "-"? atom{level})?' if "pow" in operators else ""
        terms = MAX_INNER_TERMS if level else MAX_TERMS
        rules += [
            f'sum{level} ::= "-"? {_series(f"term{level}", signs, terms)}',
            f"term{level} ::= {_series(f'factor{level}', times, MAX_FACTORS)}",
            f"factor{level} ::= atom{level}{exponent}",
            f"atom{level} ::= {atom}",
        ]
    return "\n".join(rules) + "\n"


def equation_grammar(
    target: str, names: Iterable[str], operators: Collection[str], constants: int = 10
) -> str:
    """The grammar of `target = formula`."""
    return f"root ::= {_choice([f'{target} = '])} formula\n" + formula_rules(
        names, operators, constants
    )


def _choice(texts: Iterable[str]) -> str:
    literals = [json.dumps(text, ensure_ascii=False) for text in texts]
    return f"({' | '.join(literals)})" if literals else ""


def _series(item: str, joint: str, most: int) -> str:
    return f"{item} ({joint} {item}){{0,{most - 1}}}" if joint else item
