from collections.abc import Callable
from functools import partial

from quantecon.markov import DiscreteDP, backward_induction

from benchmarks.families import build_family
from benchmarks.problem import Array, Problem
from benchmarks.solvers import ALGORITHMS, Solver


class QuantEcon(Solver):
    name = "QuantEcon"

    def __init__(self) -> None:
        for name in ("dense", "forest"):
            problem = build_family(name, size=0.001).with_options(tolerance=1e-3)
            for method in ALGORITHMS:
                self.solve(self.prepare_builder(problem)(), problem, method)

    def list_methods(self, problem: Problem) -> tuple[str, ...]:
        return ("backward_induction",) if "horizon" in problem.options else ALGORITHMS

    def prepare_builder(self, problem: Problem) -> Callable[[], DiscreteDP]:
        rows = problem.transitions
        stored = rows.toarray() if rows.nnz > rows.shape[0] * rows.shape[1] / 2 else rows
        return partial(DiscreteDP, problem.reward, stored, problem.options["discount"], problem.state, problem.action)

    def solve(self, model: DiscreteDP, problem: Problem, method: str) -> Array:
        if method == "backward_induction":
            return backward_induction(model, problem.options["horizon"])[0][0]
        return model.solve(method, epsilon=problem.options["tolerance"], max_iter=10**9).v

    def extract_values(self, result: Array, problem: Problem) -> Array:
        return result
