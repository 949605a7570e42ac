"""Asking a model for formulas for a run's problem, and reading what it says."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from srframe.core import Candidate, Context
from srframe.expr import OPERATORS, Expression, constant, to_display, variable
from srframe.llm.client import PACKED_CONCURRENCY, Call
from srframe.llm.grammar import equation_grammar
from srframe.llm.messages import Rejected, Reply, Request
from srframe.llm.prompts import Prompts
from srframe.llm.replies import read_formula
from srframe.llm.service import client_for, required_client
from srframe.problem.problem import Problem, Variable

TEMPLATES = Path(__file__).parent / "templates"
FORMULA_TOKENS = 64
FREE_REPLY_TOKENS = 384


class FormulaPrompter:
    """Turns templates into requests for an equation, and replies into expressions.

    Templates are looked for in `folders`, then among the built-in ones.
    """

    def __init__(
        self, context: Context, max_constants: int = 10, folders: Iterable[Path] = ()
    ) -> None:
        problem = context.problem
        self.context, self.max_constants = context, max_constants
        self.llm = required_client(context)
        self.prompts = Prompts([*folders, TEMPLATES])
        self.facts = _facts(problem) | {
            "max_constants": max_constants,
            "operators": [OPERATORS[name].sign or name for name in context.operators],
        }
        self._declared = [entry.name for entry in problem.constants]
        self._grammar = equation_grammar(
            problem.target.name, [*problem.names, *self._declared], context.operators, max_constants
        )
        self._tokens = FORMULA_TOKENS + sum(len(name) // 3 + 2 for name in problem.names[:16])

    def request(self, template: str, temperature: float, **facts: Any) -> Request:
        messages = self.prompts.render(template, **self.facts, **facts)
        return Request(
            messages,
            FREE_REPLY_TOKENS,
            temperature,
            grammar=self._grammar,
            grammar_tokens=self._tokens,
        )

    def read(self, reply: Reply) -> Expression:
        """The reply's formula. Raises Rejected if it has none that the run may use."""
        context, problem = self.context, self.context.problem
        formula = read_formula(reply.text, problem.names, reply.cut_off, self._declared)
        if len(formula.constants) > self.max_constants:
            raise Rejected("too many constants")
        # Under a template, the engine puts the formula into a hole and judges the whole.
        judge = context.objection if problem.template is None else context.objection_to_part
        if objection := judge(formula):
            raise Rejected(objection)
        return formula

    def propose(self, reply: Reply) -> Expression | None:
        """Like `read`, for a Proposer: a rejected reply is counted, and spends a candidate."""
        try:
            return self.read(reply)
        except Rejected as rejection:
            self.llm.reject(rejection.reason)
            self.context.budget.spend()
            return None

    def judge(self, result: Candidate) -> bool:
        """Count a proposal as accepted or rejected now that it is fitted, and say which."""
        fault = self.context.objection(result.expression)
        if fault or not math.isfinite(result.loss):
            self.llm.reject(fault or "not finite")
            return False
        self.llm.accept()
        return True

    def linear_hypothesis(self) -> Expression:
        """A weighted sum of the inputs and an intercept, as far as the cap on constants goes."""
        names = self.context.problem.names[: self.max_constants - 1]
        terms = [constant() * variable(name) for name in names] + [constant()]
        return sum(terms[1:], terms[0])

    def skeleton(self, formula: Expression) -> str:
        """The formula as a model is shown it: c0, c1, ... in place of fitted values."""
        names: dict[object, str] = {}

        def unfit(node: Expression) -> Expression:
            if node.op != "constant":
                return node
            if node.name in self._declared:
                return constant(node.name)
            return constant(names.setdefault(node.name or len(names), f"c{len(names)}"))

        return to_display(formula.transform(unfit))


class FormulaSource:
    """Formulas that a model drafts for the problem, for a search that does not wait for them.

    The first `poll` sends the requests. Under `--llm none` there are never any formulas.
    """

    def __init__(self, context: Context, calls: int = 3 * PACKED_CONCURRENCY) -> None:
        self.context, self.calls_left = context, calls
        self._llm = client_for(context)
        self._prompter = FormulaPrompter(context) if self._llm else None
        self._calls: list[Call] = []
        self._seen: set[Expression] = set()

    def poll(self) -> list[Expression]:
        """The new formulas that have arrived, unfitted."""
        llm, prompter = self._llm, self._prompter
        if llm is None or prompter is None or not (self._calls or self.calls_left):
            return []
        if not self._calls:
            request = prompter.request("draft", 1.0, hypothesis="")
            count = min(self.calls_left, PACKED_CONCURRENCY)
            self._calls = [llm.submit(request) for _ in range(count)]
            self.calls_left -= count
        formulas = []
        for call in llm.collect(self._calls):
            self._calls.remove(call)
            if call.reply.error is None:
                try:
                    formulas.append(prompter.read(call.reply))
                    llm.accept()
                except Rejected as rejection:
                    llm.reject(rejection.reason)
        fresh = [formula for formula in dict.fromkeys(formulas) if formula not in self._seen]
        self._seen.update(fresh)
        return fresh


def _facts(problem: Problem) -> dict[str, Any]:
    """What every template may use."""
    return {
        "description": problem.description,
        "domain": problem.domain,
        "target": problem.target.name,
        "inputs": problem.names,
        "target_line": _line(problem.target),
        "input_lines": [
            f"{_line(column)}, from {values.min():.3g} to {values.max():.3g}"
            for column, values in zip(problem.inputs, problem.X.T, strict=True)
        ],
        "constant_lines": [
            _line(Variable(entry.name, unit=entry.unit)) for entry in problem.constants
        ],
        "strict_units": problem.strict_units,
        "required": problem.required,
    }


def _line(column: Variable) -> str:
    meaning = column.description or (column.label if column.label != column.name else "")
    return ", ".join(filter(None, [column.name, meaning, column.unit and f"in {column.unit}"]))
