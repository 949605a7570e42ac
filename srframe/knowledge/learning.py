"""`--learn`: the parts of a run's returned formula join the user's own base."""

from srframe.core import Context
from srframe.expr import Expression
from srframe.knowledge.files import add_entries
from srframe.knowledge.reflection import Reflection
from srframe.knowledge.settings import KnowledgeSettings
from srframe.knowledge.symbols import column_symbol, symbols_of
from srframe.problem.problem import Problem


def learn(context: Context, formula: Expression) -> None:
    """Does nothing without `--learn`."""
    problem, path = context.problem, context.options.learn
    if not path:
        return
    r2 = 1 - problem.rows.squared.loss_of(problem.predict(formula))
    if r2 < context.settings_for("knowledge", KnowledgeSettings).learn_r2:
        context.notify(f"Nothing is added to {path}: the formula's R² is only {r2:.2f}.")
        return
    source = f"{source_of(problem)}, with R² = {r2:.6g}"
    added = add_entries(path, reflection_of(context).entries(formula, source))
    context.notes["learned"] = [entry.target for entry in added]
    context.notify(f"New entries in {path}: {len(added)}.")


def reflection_of(context: Context) -> Reflection:
    """The run's own, which holds any names that a model has given to a formula's parts."""
    problem = context.problem
    symbols, target = symbols_of(problem), column_symbol(problem, problem.target)
    return context.service("reflection", lambda _: Reflection(symbols, target))


def source_of(problem: Problem) -> str:
    return f"Found by srframe for {problem.name or problem.target.label}"
