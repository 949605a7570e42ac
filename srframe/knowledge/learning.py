"""`--learn`: the parts of a run's returned formula join the user's own base."""

from srframe.core import Context
from srframe.expr import Expression
from srframe.knowledge.files import add_entries
from srframe.knowledge.reflection import Reflection
from srframe.knowledge.settings import KnowledgeSettings
from srframe.knowledge.symbols import column_symbol, symbols_of
from srframe.problem.problem import Problem


def learn(context: Context, formula: Expression, reflection: Reflection | None = None) -> None:
    """Does nothing without `--learn`. `reflection` holds the names that a model has given."""
    problem, path = context.problem, context.options.learn
    if not path:
        return
    context.options_taken.add("learn")
    r2 = 1 - problem.rows.squared.loss_of(problem.predict(formula))
    if r2 < context.settings_for("knowledge", KnowledgeSettings).learn_r2:
        context.notify(f"Nothing is added to {path}: the formula's R² is only {r2:.2f}.")
        return
    reflection = reflection or reflection_on(problem)
    source = f"{source_of(problem)}, with R² = {r2:.6g}"
    added = add_entries(path, reflection.entries(formula, source))
    context.notes["learned"] = [entry.target for entry in added]
    context.notify(f"New entries in {path}: {len(added)}.")


def reflection_on(problem: Problem) -> Reflection:
    return Reflection(symbols_of(problem), column_symbol(problem, problem.target))


def source_of(problem: Problem) -> str:
    return f"Found by srframe for {problem.name or problem.target.label}"
