from collections.abc import Callable
from itertools import pairwise
from typing import Any

import mdpsolver
import numpy as np

from benchmarks.problem import Array, Problem
from benchmarks.solvers import ALGORITHMS, Solver

_SHORT_NAMES = dict(zip(ALGORITHMS, ("mpi", "pi", "vi"), strict=True))


class MDPSolver(Solver):
    name = "MDPSolver"

    def prepare_builder(self, problem: Problem) -> Callable[[], mdpsolver.model]:
        rows = problem.transitions
        pair_start = problem.pair_start
        lists = {
            "rewards": _split_list(problem.reward.tolist(), pair_start),
            "tranMatProbs": _split_list(_split_list(rows.data.tolist(), rows.indptr), pair_start),
            "tranMatColumns": _split_list(_split_list(rows.indices.tolist(), rows.indptr), pair_start),
        }

        def build_model() -> mdpsolver.model:
            model = mdpsolver.model()
            # MDPSolver requires a discount below 1 even under the average criterion, which ignores it.
            model.mdp(discount=problem.options["discount"] if problem.options["discount"] < 1 else 0.99, **lists)
            return model

        return build_model

    def solve(self, model: mdpsolver.model, problem: Problem, method: str) -> mdpsolver.model:
        criterion = problem.options.get("criterion", "discounted")
        model.solve(_SHORT_NAMES[method], problem.options["tolerance"], criterion=criterion)
        return model

    def extract_values(self, result: mdpsolver.model, problem: Problem) -> Array:
        values = np.array(result.getValueVector())
        if problem.options.get("criterion") != "average":
            return values
        # MDPSolver returns only relative values. One more backup adds the gain to each.
        return np.maximum.reduceat(problem.reward + problem.transitions @ values, problem.pair_start[:-1]) - values


def _split_list(items: list[Any], starts: Array) -> list[Any]:
    return [items[start:end] for start, end in pairwise(starts.tolist())]
