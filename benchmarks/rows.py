"""The problems on which Bellwright is compared with its peers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from bellwright import Model
from benchmarks.families import FAMILIES, build_family
from benchmarks.problem import Problem

TOLERANCE = 1e-6

# From the Quantitative Verification Benchmark Set (Hartmanns, Klauck, Parker, Quatmann and Ruijters, CC BY 4.0):
# the objective, and the published value of state 0.
PUBLIC_MODELS = {
    "csma": ("minimize", 93.62411801295093),
    "consensus": ("maximize", 1083.0),
    "firewire": ("maximize", 365.0),
    "zeroconf": ("maximize", 3.6937735268431015e-5),
    "wlan": ("maximize", 3883.4978474255736),
}


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    group: str
    build: Callable[[], Problem]
    peers: tuple[str, ...]
    reference: tuple[int, float] | None = None
    """A state and its true value. Storm's tolerance is relative, so Bellwright's is scaled by this value."""

    def build_problem(self) -> Problem:
        return self.build().with_options(tolerance=TOLERANCE * (self.reference[1] if self.reference else 1))


def list_rows(directory: Path | None) -> list[Row]:
    """The public models are omitted if `directory` is None."""
    peers = ("quantecon", "mdpsolver", "storm")
    rows = [
        Row(name, f"{name}, γ {discount}", "discounted", partial(build_family, name), peers)
        for name, (_, discount) in FAMILIES.items()
    ]
    if directory is not None:
        for name, (objective, value) in PUBLIC_MODELS.items():
            build = partial(_load_public_model, directory / f"{name}.npz", objective)
            rows.append(Row(name, f"{name}, γ 1", "undiscounted", build, ("storm",), (0, value)))
    return [
        *rows,
        # At half the goal, staking everything is optimal, so the value is the win probability.
        Row("gambler", "gambler, goal 5,000, γ 1", "undiscounted", _build_gambler, ("storm",), (2500, 0.4)),
        Row("queue", "tandem, average reward", "average", _build_average_tandem, ("mdpsolver",)),
        Row(
            "horizon",
            "inventory, horizon 200",
            "horizon",
            lambda: build_family("inventory").with_options(horizon=200),
            ("quantecon",),
        ),
    ]


def _load_public_model(path: Path, objective: str) -> Problem:
    with np.load(path) as arrays:
        return Problem.from_model(Model.from_sparse(**arrays)).with_options(discount=1, objective=objective)


def _build_gambler() -> Problem:
    return Problem.from_model(Model.from_preset("gambler", goal=5000)).with_options(discount=1)


def _build_average_tandem() -> Problem:
    return build_family("tandem", discount=1).with_options(criterion="average")
