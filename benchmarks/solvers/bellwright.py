from collections.abc import Callable

from bellwright import Model, Solution, solve
from bellwright.warm_up import warm_up
from benchmarks.problem import Array, Problem
from benchmarks.solvers import Solver


class Bellwright(Solver):
    name = "Bellwright"

    def __init__(self) -> None:
        warm_up()

    def prepare_builder(self, problem: Problem) -> Callable[[], Model]:
        return problem.build_model

    def solve(self, model: Model, problem: Problem, method: str) -> Solution:
        return solve(model, algorithm=method, **problem.options)

    def extract_values(self, result: Solution, problem: Problem) -> Array:
        if result.status != "converged":
            raise RuntimeError(f"The solve ended with {result.status}.")
        return result.values if result.gain is None else result.gain
