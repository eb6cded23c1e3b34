"""What the two forms of the shop's decision process have in common."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.sparse import csr_array

from policysim.policies.bellman import Problem, Solution
from policysim.sim.arrays import Floats, Ints
from policysim.sim.shop.model import ShopModel


@dataclass(frozen=True)
class Bounds:
    lowest: int  # net stock
    top: int  # position after ordering
    largest_order: int


class Space(Protocol):
    """The states that are solved for. Values leave out tonight's holding, which no order can change."""

    bounds: Bounds
    by_position: bool  # the position alone is the state

    def sizes(self) -> tuple[float, float]:
        """The number of states and of (state, order) pairs, without building anything."""

    def problem(self, model: ShopModel, discount: float) -> Problem: ...

    def positions(self) -> Ints:
        """By state."""

    def locate(self, net_stock: Ints, pipeline: Ints) -> Ints:
        """The state of each lane, for a space that is not `by_position`. `pipeline[k]` arrives in k + 1 days."""

    def columns(self) -> dict[str, Ints]:
        """The states, as a planner would read them."""

    def floor_binds(self, problem: Problem, solution: Solution) -> bool: ...


def ordering_costs(model: ShopModel, largest_order: int) -> Floats:
    orders = np.arange(largest_order + 1)
    return model.order_cost * (orders > 0) + model.unit_cost * orders.astype(float)


def leftover_rows(leftover: csr_array, shelves: Ints) -> tuple[csr_array, Ints]:
    """The leftover distribution of each state's shelf, and the state that each stored entry belongs to."""
    rows = leftover[shelves]
    return rows, np.repeat(np.arange(len(shelves)), np.diff(rows.indptr))


def transitions(rows: csr_array, next_states: Ints) -> csr_array:
    return csr_array((rows.data, next_states, rows.indptr), shape=(rows.shape[0], rows.shape[0]))


def due_columns(pipeline: Ints, first_day: int) -> dict[str, Ints]:
    return {f"due_in_{day}_day{'s' * (day > 1)}": due for day, due in enumerate(pipeline, first_day)}
