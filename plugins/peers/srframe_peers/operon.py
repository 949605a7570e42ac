"""Operon's NSGA-II on error and length.

It is put together as pyoperon's scikit-learn estimator does it, which cannot say when the fit
became exact and only takes whole seconds.
"""

import sys

import numpy as np
import pyoperon as op

from srframe.expr import DEFAULT_OPERATORS, Expression, call, number, variable
from srframe_peers.contest import Answer, Contest
from srframe_peers.pipelines import Operon

EXACT_NMSE = 1e-10  # About what float32 allows.
_SHARED = (*DEFAULT_OPERATORS, "tan", "sinh", "cosh", "atan", "abs", "square")
_SYMBOLS = {name: [name.capitalize()] for name in _SHARED} | {"pow": ["Pow", "Square"]}


def search(contest: Contest, settings: Operon.Settings) -> Answer:
    dataset = op.Dataset(np.asfortranarray(np.column_stack([contest.X, contest.y])))
    *inputs, target = sorted(dataset.Variables, key=lambda column: column.Index)
    hashes = [column.Hash for column in inputs]
    problem = op.Problem(dataset)
    problem.TrainingRange = problem.TestRange = op.Range(0, dataset.Rows)
    problem.Target, problem.InputHashes = target, hashes
    symbols = ["Constant", "Variable", *contest.translated(_SYMBOLS)]
    problem.ConfigurePrimitiveSet(sum(int(getattr(op.NodeType, name)) for name in symbols))
    primitives = problem.PrimitiveSet

    # Operon's objects hold bare pointers to each other, so each needs a name until the end.
    table = op.DispatchTable()
    error = op.Evaluator(problem, table, op.NMSE(), True)
    length = op.LengthEvaluator(problem)
    evaluator = op.MultiEvaluator(problem)
    evaluator.Add(error)
    evaluator.Add(length)
    evaluator.Budget = error.Budget = length.Budget = sys.maxsize
    optimizer = op.LMOptimizer(table, problem, settings.optimizer_iterations, 0)
    local_search = op.CoefficientOptimizer(optimizer)

    creator = op.BalancedTreeCreator(primitives, hashes, 0.0)
    coefficients = op.NormalCoefficientInitializer()
    coefficients.ParameterizeDistribution(0, 1)
    initializer = op.UniformLengthTreeInitializer(creator)
    initializer.ParameterizeDistribution(primitives.FunctionArityLimits()[0] + 1, 10)
    initializer.MinDepth, initializer.MaxDepth = 1, 1000

    limits = (settings.max_depth, settings.max_length)
    nudges = [op.NormalOnePointMutation(), op.NormalMultiPointMutation()]
    for nudge in nudges:
        nudge.ParameterizeDistribution(0, 1)
    landmarks = op.DiscretePointMutation()
    for value in op.Math.Constants:
        landmarks.Add(value, 1.0)
    mutations = [
        *nudges,
        landmarks,
        op.ChangeVariableMutation(hashes),
        op.ChangeFunctionMutation(primitives),
        op.InsertSubtreeMutation(creator, coefficients, *limits),
        op.ReplaceSubtreeMutation(creator, coefficients, *limits),
        op.RemoveSubtreeMutation(primitives),
    ]
    mutation = op.MultiMutation()
    for kind in mutations:
        mutation.Add(kind, 1.0)
    crossover = op.SubtreeCrossover(0.9, *limits)
    comparison = op.CrowdedComparison()
    selectors = [op.TournamentSelector(comparison) for _ in range(2)]
    for selector in selectors:
        selector.TournamentSize = 5
    breeder = op.BasicOffspringGenerator(evaluator, crossover, mutation, *selectors, local_search)
    reinserter = op.KeepBestReinserter(comparison)
    sorter = op.RankSorter()
    size = settings.population_size
    config = op.GeneticAlgorithmConfig(
        generations=sys.maxsize,
        max_evaluations=sys.maxsize,
        local_iterations=settings.optimizer_iterations,
        population_size=size,
        pool_size=size,
        p_crossover=1.0,
        p_mutation=0.25,
        epsilon=settings.epsilon,
        seed=contest.seed,
    )
    algorithm = op.NSGA2Algorithm(
        config, problem, initializer, coefficients, breeder, reinserter, sorter
    )
    rounds, exact_after = 0, None

    def after_generation() -> None:
        nonlocal rounds, exact_after
        rounds += 1
        if exact_after is None and min(i.GetFitness(0) for i in algorithm.BestFront) < EXACT_NMSE:
            exact_after = contest.clock(), rounds * size
        # An exact fit is no reason to stop: later generations shorten it.
        if contest.is_spent(rounds * size, rounds):
            evaluator.Budget = 0

    algorithm.Run(op.RandomGenerator(contest.seed), after_generation, contest.cores)
    names = dict(zip(hashes, contest.names, strict=True))
    front = [read_tree(individual.Genotype, names) for individual in algorithm.BestFront]
    return Answer(_choose(front, contest), rounds * size, exact_after)


def read_tree(tree: op.Tree, names: dict[int, str]) -> tuple[Expression, int]:
    """The formula of a tree, and its length. Nodes are in postfix order, last argument first."""
    stack: list[Expression] = []
    for node in tree.Nodes:
        if node.IsVariable:
            stack.append(node.Value * variable(names[node.HashValue]))
        elif node.IsConstant:
            stack.append(number(node.Value))
        else:
            args = [stack.pop() for _ in range(node.Arity)]
            formula = call(node.Type.name.lower(), *args)
            stack.append(formula if node.Value == 1 else node.Value * formula)
    return stack.pop(), tree.Length


def _choose(front: list[tuple[Expression, int]], contest: Contest) -> Expression:
    """The member with the best BIC."""
    y, rows = contest.y, len(contest.y)

    def bic(formula: Expression, length: int) -> float:
        mse = np.mean((contest.predict(formula) - y) ** 2)
        return rows * np.log(mse + EXACT_NMSE * (y.var() or 1)) + length * np.log(rows)

    scaled = [
        (contest.linearly_scaled(formula), length) for formula, length in dict.fromkeys(front)
    ]
    return min(scaled, key=lambda member: bic(*member))[0]
