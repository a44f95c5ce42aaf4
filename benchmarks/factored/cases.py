"""The benchmark's requests, each with the answer in one state, which was computed without Bellwright."""

from dataclasses import dataclass
from typing import Any

from bellwright.presets import PRESETS

Json = dict[str, Any]

# The tolerance of the largest models, and of all that are compared with mdpax.
_LOOSE_TOLERANCE = 1e-4
# The expected answers have seven or more decimals.
_EXPECTED_ERROR = 1e-6


@dataclass(frozen=True)
class Case:
    model: Json
    options: Json
    expected: float
    """The gain under the average criterion, and otherwise the value, of `state`."""
    tolerance: float | None = None
    mdpax_problem: Json | None = None
    """The name of mdpax's class for the same model, and its parameters."""
    state: int = 0

    @property
    def solve_options(self) -> Json:
        return self.options | {"tolerance": self.tolerance, "history": "none", "include": [], "select": [self.state]}

    @property
    def answer_field(self) -> str:
        return "gain" if self.options.get("criterion") == "average" else "values"

    def check_answer(self, status: str, answer: float, error_bound: float) -> None:
        """Raise AssertionError unless the solve converged, and `answer` is within `error_bound` of `expected`."""
        if status != "converged" or not abs(answer - self.expected) <= error_bound + _EXPECTED_ERROR:
            raise AssertionError(f"The status is {status} and the answer {answer}, but {self.expected} is expected.")


def _build_preset_case(
    name: str, parameters: Json, expected: float, options: Json | None = None, **fields: Any
) -> Case:
    preset = PRESETS[name]
    return Case(preset(**parameters).build_formulas(), {**preset.defaults, **(options or {})}, expected, **fields)


def _build_perishable_case(life: int, lead_time: int, expected: float, *, has_peer: bool) -> Case:
    parameters = {"max_useful_life": life, "lead_time": lead_time, "issue_policy": "fifo"}
    return _build_preset_case(
        "perishable_inventory",
        {"life": life, "lead_time": lead_time},
        expected,
        tolerance=_LOOSE_TOLERANCE,
        mdpax_problem={"name": "DeMoorSingleProductPerishable", "parameters": parameters} if has_peer else None,
    )


def _build_two_product_case(life: int, max_a: int, max_b: int, expected: float, *, has_peer: bool) -> Case:
    """Hendrix, Ortega, Haijema, Buisman and Garcia (2019): half of the unmet demand for b switches to a."""
    model = {
        "parameters": {"life": life},
        "variables": {"a": {"min": 0, "max": max_a, "size": "life"}, "b": {"min": 0, "max": max_b, "size": "life"}},
        "decisions": {"order_a": {"min": 0, "max": max_a}, "order_b": {"min": 0, "max": max_b}},
        "random": {"demand_a": "poisson(7)", "demand_b": "poisson(3)", "switchers": "binomial(demand_b - sold_b, 0.5)"},
        "definitions": {
            "sold_b": "min(demand_b, sum(b))",
            "sold_a": "min(demand_a + switchers, sum(a))",
            "left_a": "[max(a[i] - max(sold_a - sum(a[i + 1:]), 0), 0) for i in range(life)]",
            "left_b": "[max(b[i] - max(sold_b - sum(b[i + 1:]), 0), 0) for i in range(life)]",
        },
        "next": {"a": "[order_a] + left_a[:-1]", "b": "[order_b] + left_b[:-1]"},
        "reward": "sold_a + sold_b - 0.5 * (order_a + order_b)",
    }
    parameters = {
        "max_useful_life": life,
        "demand_poisson_mean_a": 7.0,
        "demand_poisson_mean_b": 3.0,
        "max_order_quantity_a": max_a,
        "max_order_quantity_b": max_b,
    }
    problem = {"name": "HendrixTwoProductPerishable", "parameters": parameters} if has_peer else None
    return Case(model, {"criterion": "average"}, expected, _LOOSE_TOLERANCE, problem)


def _build_car_rental_case(scale: int, expected: float) -> Case:
    """Sutton and Barto's example, with its capacities and means multiplied by `scale`."""
    scaled = ("max_cars", "max_move", "first_requests", "second_requests", "first_returns", "second_returns")
    defaults = PRESETS["car_rental"]()
    return _build_preset_case("car_rental", {name: scale * getattr(defaults, name) for name in scaled}, expected)


_FLEET = {
    "parameters": {"machines": 8, "wear": [0.1, 0.15, 0.2, 0], "running_cost": [0, 1, 4, 9]},
    "variables": {"level": {"min": 0, "max": 3, "size": "machines"}},
    "decisions": {"repair": {"min": 0, "max": 1, "size": "machines"}},
    "feasible": "sum(repair) <= 2",
    "definitions": {"after": "[0 if repair[i] else level[i] for i in range(machines)]"},
    "random": {"worn": "[bernoulli(wear[x]) for x in after]"},
    "next": {"level": "[after[i] + worn[i] for i in range(machines)]"},
    "reward": "sum(running_cost[x] for x in after) + 10 * sum(repair) + 15 * any(repair)",
}
_ASSET_GRID = {"min": 0, "max": 20, "count": 2000}
_SAVINGS = {
    "parameters": {"wage": [0.3, 1.2], "switch": [[0.9, 0.1], [0.1, 0.9]]},
    "variables": {"assets": _ASSET_GRID, "income": {"min": 0, "max": 1}},
    "random": {"drawn": "categorical(switch[income])"},
    "reward": "log(consumption)",
}
_INTERPOLATED_SAVINGS = _SAVINGS | {
    "decisions": {"consumption": {"min": 0, "max": 4, "count": 200}},
    "definitions": {"saved": "1.03 * assets + wage[income] - consumption"},
    "feasible": "consumption > 0 and saved >= 0",
    "next": {"assets": "min(saved, 20)", "income": "drawn"},
}
_ON_GRID_SAVINGS = _SAVINGS | {
    "decisions": {"saved": _ASSET_GRID},
    "definitions": {"consumption": "1.03 * assets + wage[income] - saved"},
    "feasible": "consumption > 0",
    "next": {"assets": "saved", "income": "drawn"},
}

CASES = {
    "perishable_life2": _build_perishable_case(2, 1, 1510.470056528, has_peer=True),
    "perishable_life4": _build_perishable_case(4, 2, 1501.964820521, has_peer=True),
    "perishable_life5": _build_perishable_case(5, 2, 1501.808406221, has_peer=False),
    "two_products_life2": _build_two_product_case(2, 14, 6, 4.5225721, has_peer=True),
    "two_products_life3": _build_two_product_case(3, 20, 4, 4.8293833, has_peer=False),
    "lost_sales_lead4": _build_preset_case("lost_sales", {"lead_time": 4, "limit": 29}, 4.7285255),
    "battery_year": _build_preset_case("battery_storage", {}, 285075.649595426, {"horizon": 8760}, state=7),
    "two_queues_heavy": _build_preset_case(
        "queue_routing", {"capacity": 300, "arrival_rate": 2.95, "rejection_cost": 5000}, 59.5765832
    ),
    "car_rental_20": _build_car_rental_case(1, 421.414063397),
    "car_rental_60": _build_car_rental_case(3, 1310.176541309),
    "fleet_8": Case(_FLEET, {"discount": 0.98, "objective": "minimize"}, 576.350336072),
    "savings_interpolated": Case(_INTERPOLATED_SAVINGS, {"discount": 0.96}, -13.980723007),
    "savings_on_grid": Case(_ON_GRID_SAVINGS, {"discount": 0.96}, -13.946578783),
}
