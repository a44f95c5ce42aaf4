"""One adapter for each solver in the comparison."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from benchmarks.problem import Array, Problem
from benchmarks.timing import Timing, measure_in_subprocess

ALGORITHMS = ("modified_policy_iteration", "policy_iteration", "value_iteration")


class Solver(ABC):
    """The constructor compiles whatever the solver needs, so that no timed run includes compilation."""

    name: ClassVar[str]

    def list_methods(self, problem: Problem) -> tuple[str, ...]:
        """Return the methods that apply to `problem`, in order of expected speed."""
        return ALGORITHMS

    @abstractmethod
    def prepare_builder(self, problem: Problem) -> Callable[[], Any]:
        """Convert the arrays to the solver's input form, untimed, and return a function that builds its model."""

    @abstractmethod
    def solve(self, model: Any, problem: Problem, method: str) -> Any: ...

    @abstractmethod
    def extract_values(self, result: Any, problem: Problem) -> Array:
        """Return each state's value, or its gain under the average criterion."""

    def measure_method(self, problem: Problem, build: Callable[[], Any], method: str, timeout: float) -> Timing:
        return measure_in_subprocess(
            lambda model: self.solve(model, problem, method),
            build,
            lambda result: self.extract_values(result, problem),
            timeout,
        )
