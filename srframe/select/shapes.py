"""Fits the standard shapes to a problem: alone, twisted, and combined over several inputs."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, permutations

import numpy as np

from srframe.core import Batch, Context, Rows
from srframe.core.settings import FinishSettings
from srframe.expr import Expression, number, variable
from srframe.expr.units import scale_offset
from srframe.growth.relevance import Screen
from srframe.kernels import Effort
from srframe.kernels.nodes import CONSTANT
from srframe.objective.evidence import Bound, fitted_values, length_bound
from srframe.objective.laws import Law, nats_among, standard_shapes
from srframe.objective.noise import extreme_links
from srframe.select.criterion import Criterion, Hypothesis
from srframe.select.known_laws import Change, KnownLaws, changes, extended, laws_of
from srframe.select.levels import shapes_with_levels
from srframe.select.noise_model import infer_noise
from srframe.select.sketches import Sketch, bind, product_of, sum_of, twisted
from srframe.select.starts import POOL, Starts

_ROWS, _GROUPS, _MOST_INPUTS = 160, 3, 4
_STARTS, _FEW_STARTS = 14, 7
_TRY = Effort(iterations=5, most_iterations=10, tolerance=1e-2)
_SETTLE = Effort(iterations=20, most_iterations=50, tolerance=1e-4)
_KEPT = 40  # Of each stage.
_TWISTED, _COMMON_WEIGHT = 8, 6.0  # Besides the best few, these shapes always get their twists.
_USUAL_WEIGHT = 2.5  # Among several inputs, only these shapes are tried.
_BEAM, _SWEEPS = 2, 2
_EXTENDED, _SAME_FIT = 2, 1.001
_FAR = 10  # An input whose values are this many ranges from zero is a clock or a calendar.
# The share of tables whose law is each kind of shape. The grammar has the rest.
_ONE_INPUT, _ONE_OF_SEVERAL, _PRODUCT, _SUM, _NAMED, _OF_A_RATIO = 0.7, 0.1, 0.4, 0.15, 0.12, 0.06
_UNUSED_INPUT = 0.05
_SHIFTABLE = ("straight line", "quadratic", "cubic", "linear", "exponential")

Fitted = tuple[float, Sketch, Hypothesis]


def shapes_of(context: Context) -> list[Hypothesis]:
    """The shapes that fit best, the likeliest first. They are fitted once in a run."""
    if context.problem.categories and _is_wanted(context):
        return context.service("shapes", lambda _: shapes_with_levels(context, shapes_of))
    return context.service(
        "shapes", lambda _: _ShapeSearch(context).best() if _is_wanted(context) else []
    )


def _is_wanted(context: Context) -> bool:
    problem, settings = context.problem, context.settings_for("finish", FinishSettings)
    is_free = problem.template is None and not any(map(np.any, problem.dimensions.values()))
    return (
        is_free
        and settings.shapes
        and settings.steps == "tidy"
        and context.options.knowledge != "none"
    )


def plain_shapes(
    context: Context, names: frozenset[str], rows: Rows, *, only_laws: bool
) -> list[Hypothesis]:
    """The closest laws in these inputs, and if there is only one, shapes. None is twisted."""
    if not _is_wanted(context) or (only_laws and not laws_of(context)):
        return []
    search = _ShapeSearch(context)
    rows = rows.sample(_ROWS, search.rng) if rows.groups is None else search.table
    sketches = search.known.among(() if only_laws else search.of_one(min(names), 0.0))
    sketches = [s for s in sketches if s.expression.variables <= names and s.is_law >= only_laws]
    return [each for _, _, each in search.fit(sketches, rows, _FEW_STARTS)]


class _ShapeSearch:
    def __init__(self, context: Context) -> None:
        self.context, self.problem, self.library = context, context.problem, standard_shapes()
        # A generator of its own, so that a resumed run finds the same shapes.
        self.rng = np.random.default_rng([context.options.seed, 1])
        self.table = context.rows.of_groups(_GROUPS, self.rng).sample(_ROWS, self.rng)
        self.starts = Starts(self.problem.names, context.rows, self.rng)
        self.curves = [law for law in self.library.laws if len(law.inputs) < 2]
        self.known = KnownLaws(laws_of(context), self.starts, len(self.problem.names))

    def best(self) -> list[Hypothesis]:
        inputs = self._inputs()
        sketches = self.known.among(self._first_sketches(inputs))
        links = extreme_links(self.problem, self.table)
        tried = [self.fit(sketches, self.table.replace(link=link), _STARTS) for link in links]
        found = [each for fitted in tried for _, _, each in fitted[:_KEPT]]
        if not found or self.context.budget.is_overdrawn:
            return found
        evidence = infer_noise(self.context, self.table, found).evidences[0]
        rows = evidence.rows
        if evidence.outliers.any():
            self.starts = Starts(self.problem.names, rows, self.rng)
            self.known = KnownLaws(laws_of(self.context), self.starts, len(self.problem.names))
            plain = self.fit(self.known.among(self._first_sketches(inputs)), rows, _STARTS)
        else:
            plain = self.fit([sketch for fitted in tried for _, sketch, _ in fitted], rows, 1)
        if len(inputs) > 1:
            for law in self._partial_laws(plain, inputs):
                plain += self._extended(law, inputs, rows)
            plain += self._combined(inputs, rows, True) + self._combined(inputs, rows, False)
        plain = _distinct(plain)
        later = (
            plain[:_KEPT] + self.fit(list(self._twists(plain, inputs)), rows, _FEW_STARTS)[:_KEPT]
        )
        return [each for _, _, each in sorted(later, key=lambda fitted: fitted[0])] + found

    def fit(self, sketches: Sequence[Sketch], rows: Rows, starts: int) -> list[Fitted]:
        """Each sketch's best fit whose constants have their signs, the shortest first."""
        sketches = [s for s in sketches if self.context.objection_to_size(s.expression) is None]
        if not sketches or self.context.budget.is_overdrawn:
            return []
        criterion, count = Criterion(self.context, Bound(rows)), len(sketches)
        forms = self.problem.batch([sketch.expression for sketch in sketches], rows.squared)
        values, signs = _start_table(sketches, starts)
        batch, places = (
            Batch.join([forms] * starts),
            np.flatnonzero(forms.nodes["code"] == CONSTANT),
        )
        batch.nodes["value"].reshape(starts, -1)[:, places] = values.T
        wanted = np.zeros(len(forms.nodes))
        wanted[places] = signs

        def losses_of(batch: Batch, losses: np.ndarray) -> np.ndarray:
            is_wrong = np.resize(wanted, len(batch.nodes)) * batch.nodes["value"] < 0
            return np.where(batch.sum_nodes(is_wrong) > 0, np.inf, losses)

        fits = criterion.refit(batch, _TRY)
        best = losses_of(fits.batch, fits.losses).reshape(starts, count).argmin(axis=0)
        fits = criterion.refit(fits.batch.take(best * count + np.arange(count)).on(rows), _SETTLE)
        losses = np.maximum(losses_of(fits.batch, fits.losses), criterion.measure.floor)
        priors = np.array([sketch.prior for sketch in sketches])
        lengths = length_bound(losses, priors, fitted_values(fits.batch), len(rows))
        # Where a law fits as well as the shape that it is, the law stands for both.
        of_laws = {s.shape: loss for s, loss in zip(sketches, losses, strict=True) if s.shape}
        for item, sketch in enumerate(sketches if of_laws else ()):
            if of_laws.get(sketch.expression, np.inf) <= _SAME_FIT * losses[item]:
                lengths[item] = np.inf
        found = []
        for rank, item in enumerate(np.argsort(lengths, kind="stable").tolist()):
            sketch = sketches[item]
            if lengths[item] < np.inf and (rank < _KEPT or sketch.argument or sketch.is_law):
                formula = fits.batch[item]
                hypothesis = (sketch := sketch.fitted_as(formula)).hypothesis(formula)
                found.append((lengths[item] + hypothesis.prior - sketch.prior, sketch, hypothesis))
        return sorted(found, key=lambda fitted: fitted[0])

    def of_one(self, name: str, prior: float) -> Iterator[Sketch]:
        """The curves in one input, also counted from its first value if that is far from zero."""
        x, values = variable(name), self.problem.columns[name]
        is_far = np.abs(values).min() > _FAR * np.ptp(values)
        for law in self.curves:
            nats = prior + nats_among(law, self.curves)
            arguments = self._arguments(law, name)
            for each in arguments:
                yield bind(
                    law, {"x": each}, self.starts, nats + math.log(4**is_far * len(arguments))
                )
            if is_far and law.inputs and not _has_position(law):
                yield bind(
                    law, {"x": x - number(values.min())}, self.starts, nats + math.log(4 / 3)
                )

    def _arguments(self, law: Law, name: str) -> list[Expression]:
        """The input, and for one in °C or °F the absolute temperature, if the law can tell."""
        offset = scale_offset(self.problem.inputs[self.problem.names.index(name)].unit)
        is_shifted = offset and law.inputs and not _has_position(law) and law.name not in _SHIFTABLE
        return [variable(name), variable(name) + number(offset)][: 1 + bool(is_shifted)]

    def _inputs(self) -> list[str]:
        """Those that vary. Of too many, the ones that go most with the target."""
        rows, names = self.context.rows, self.problem.names
        places = np.flatnonzero(np.ptp(rows.X, axis=0))
        if len(places) > _MOST_INPUTS:
            mean = np.full(len(rows), rows.y.mean())
            places = np.sort(Screen(rows.X).suspects(mean, rows.y)[:_MOST_INPUTS])
        return [names[place] for place in places]

    def _first_sketches(self, inputs: list[str]) -> Iterator[Sketch]:
        count = len(self.problem.names)
        share = _ONE_INPUT if count == 1 else _ONE_OF_SEVERAL / count
        for name in inputs:
            # Among several inputs, one alone is the law too seldom to try every shape.
            yield from (
                s
                for s in self.of_one(name, -math.log(share))
                if count == 1 or s.weight >= _USUAL_WEIGHT
            )
        surfaces = [law for law in self.library.laws if len(law.inputs) == 2]
        pairs = [tuple(map(variable, pair)) for pair in permutations(inputs, 2)]
        unused = -math.log(_UNUSED_INPUT) * (count > 2)
        for law, (x, z) in ((law, pair) for law in surfaces for pair in pairs):
            nats = nats_among(law, surfaces) + math.log(len(pairs) / _NAMED) + unused
            yield bind(law, {"x": x, "z": z}, self.starts, nats)
        for x, z in combinations(map(variable, inputs if len(inputs) == 2 else []), 2):
            for argument in (x / z, z / x, x * z):
                for law in (
                    law for law in self.curves if law.inputs and law.weight >= _USUAL_WEIGHT
                ):
                    nats = nats_among(law, self.curves) + math.log(3 / _OF_A_RATIO) + unused
                    yield bind(law, {"x": argument}, self.starts, nats)
        if len(inputs) > 1:
            yield self._combination(self._usual_parts(inputs, True), True)
            yield self._combination(self._usual_parts(inputs, False), False)

    def _combined(self, inputs: list[str], rows: Rows, is_product: bool) -> list[Fitted]:
        """A beam search that changes one input's factor, or term, at a time."""
        beam, found = [self._usual_parts(inputs, is_product)], list[Fitted]()
        choices: dict[str, dict[str, Sketch]] = {}
        for name in inputs * _SWEEPS:
            options = [
                part
                for law in self.library.factors
                if is_product or law.name != "linear"
                for part in self._parts(law, name)
            ]
            trials = [{**parts, name: option} for parts in beam for option in options] + beam
            trials += [
                {k: v for k, v in parts.items() if k != name} for parts in beam if len(parts) > 2
            ]
            sketches = {
                (s := self._combination(parts, is_product)).name: (s, parts) for parts in trials
            }
            fresh = {key: pair for key, pair in sketches.items() if key not in choices}
            choices |= {key: parts for key, (_, parts) in fresh.items()}
            found += self.fit([sketch for sketch, _ in fresh.values()], rows, _FEW_STARTS)
            found.sort(key=lambda fitted: fitted[0])
            beam = [_fitted_parts(choices[s.name], s) for _, s, _ in found[:_BEAM]] or beam
        if not is_product:
            bare = [self._combination(parts, False, False) for parts in beam]
            found += self.fit(bare, rows, _FEW_STARTS)
        return found

    def _partial_laws(self, plain: list[Fitted], inputs: list[str]) -> list[Sketch]:
        """Of the laws that leave out some input, the likeliest and those that fit best."""
        partial = {
            law.expression: law
            for law in sorted(self.known.whole, key=lambda law: law.prior)
            if law.is_law and set(inputs) - law.expression.variables
        }
        closest = [s.expression for _, s, _ in _distinct(plain) if s.expression in partial]
        return [
            partial[form]
            for form in dict.fromkeys([*closest[:_EXTENDED], *list(partial)[:_EXTENDED]])
        ]

    def _extended(self, law: Sketch, inputs: list[str], rows: Rows) -> list[Fitted]:
        """Lets each further input in turn be a factor of one of the law's constants, or a term."""
        others = [name for name in inputs if name not in law.expression.variables]
        found: list[Fitted] = []
        best = {
            name: next(changes(law, [part]))
            for name, part in self._usual_parts(others, True).items()
        }
        tried: dict[str, dict[str, Change]] = {}
        for name in others * min(len(others), _SWEEPS):
            factors = [part for each in self.library.factors for part in self._parts(each, name)]
            rest = {other: change for other, change in best.items() if other != name}
            trials = [rest] * bool(rest) + [
                {**rest, name: change}
                for change in changes(law, self.known.factors(name) + factors)
            ]
            sketches = [extended(law, trial, len(self.problem.names)) for trial in trials]
            fresh = [sketch for sketch in sketches if sketch.name not in tried]
            tried |= {sketch.name: trial for sketch, trial in zip(sketches, trials, strict=True)}
            found = _distinct(found + self.fit(fresh, rows, _FEW_STARTS)[:_KEPT])
            best = tried[found[0][1].name] if found else best
        return found

    def _usual_parts(self, inputs: list[str], is_product: bool) -> dict[str, Sketch]:
        by_name = {law.name: law for law in self.library.factors}
        kinds = (
            "proportional"
            if not is_product
            else "power"
            if name in self.problem.positive
            else "linear"
            for name in inputs
        )
        return {
            name: self._parts(by_name[kind], name)[0]
            for name, kind in zip(inputs, kinds, strict=True)
        }

    def _parts(self, law: Law, name: str) -> list[Sketch]:
        arguments = self._arguments(law, name)
        nats = nats_among(law, self.library.factors) + math.log(len(arguments))
        return [
            bind(law, {"x": x}, self.starts, nats, tag=name)._replace(name=f"{law.name} in {x}")
            for x in arguments
        ]

    def _combination(
        self, parts: dict[str, Sketch], is_product: bool, has_intercept: bool = True
    ) -> Sketch:
        ordered = [parts[name] for name in self.problem.names if name in parts]
        unused = -math.log(_UNUSED_INPUT) * (len(parts) < len(self.problem.names))
        if is_product:
            return product_of(ordered, unused - math.log(_PRODUCT))
        return sum_of(
            ordered, unused - math.log(_SUM * (0.7 if has_intercept else 0.3)), has_intercept
        )

    def _twists(self, plain: list[Fitted], inputs: list[str]) -> Iterator[Sketch]:
        is_curve = len(self.problem.names) == 1
        bound: dict[tuple[Law, Expression], Sketch] = {}
        for rank, (_, base, _) in enumerate(plain):
            is_likely = rank < _TWISTED or (is_curve and base.weight >= _COMMON_WEIGHT)
            # A baseline is the commonest twist, and can hide any shape.
            twists = self.library.twists[: None if is_likely else is_curve]
            arguments = (
                [base.argument] if is_curve and base.argument else list(map(variable, inputs))
            )
            for twist, x in (
                (twist, x) for twist in twists for x in arguments if base.expression.variables
            ):
                if (twist, x) not in bound:
                    nats = math.log(len(arguments) / twist.weight)
                    bound[twist, x] = bind(twist, {"x": x}, self.starts, nats, tag="twist")
                yield twisted(base, bound[twist, x], bool(twist.argument))


def _start_table(sketches: Sequence[Sketch], starts: int) -> tuple[np.ndarray, list[int]]:
    """For each constant's node, its value in each start, and the sign that it must have.

    The first half of the starts keep the values of an earlier fit.
    """
    table, signs, blank = [], [], np.full(starts, math.nan)
    for sketch in sketches:
        ranks: dict[str, int] = {}
        for leaf in sketch.expression.walk():
            if leaf.op == "constant":
                slot, rank = sketch.slots[leaf.name], ranks.setdefault(leaf.name, len(ranks))
                first = rank * (2 * _STARTS + 1) % (POOL - starts)
                row = blank if slot.pool is None else slot.pool[first : first + starts]
                table.append(np.append(slot.value, row))
                signs.append(slot.role.sign)
    known, values = np.hsplit(np.array(table).reshape(-1, starts + 1), [1])
    is_kept = ~np.isnan(known) & (np.arange(starts) < starts / 2)
    return np.where(is_kept, known, values), signs


def _has_position(law: Law) -> bool:
    starts = (law.roles[leaf.name].start for leaf in law.expression.constants)
    return any(feature in start for start in starts for feature in ("_at", "_low", "_high"))


def _fitted_parts(parts: dict[str, Sketch], whole: Sketch) -> dict[str, Sketch]:
    return {
        name: part._replace(slots={key: whole.slots[key] for key in part.slots})
        for name, part in parts.items()
    }


def _distinct(found: list[Fitted]) -> list[Fitted]:
    ranked = sorted(found, key=lambda fitted: fitted[0])
    return list({fitted[1].expression: fitted for fitted in ranked[::-1]}.values())[::-1]
