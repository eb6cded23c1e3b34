"""The yards that a staffing table has rows for."""

import math
from dataclasses import replace

import numpy as np

from policysim.sim.arrays import Floats
from policysim.sim.plant.model import PlantModel

REACH_DAYS = 100  # of intake
FINE, COARSE = 10, 5  # nodes to a shift


def within_reach(model: PlantModel, days: int = REACH_DAYS) -> PlantModel:
    """A yard without a practical limit is given one, or a policy could put off all its work for ever."""
    reach = days * max(model.supply.mean, model.shift_tonnes)
    return replace(model, yard_tonnes=reach, opening_yard_tonnes=0) if model.yard_tonnes > reach else model


def reach_note(model: PlantModel, days: int = REACH_DAYS) -> list[str]:
    reach = within_reach(model, days).yard_tonnes
    return [f"It keeps within {reach:,.0f} t of the yard."] * (reach < model.yard_tonnes)


def yard_nodes(model: PlantModel, most: int) -> tuple[Floats, bool]:
    """The tonnes, and whether they are all that can occur. In a large yard they crowd towards empty and full."""
    scale, top = model.supply.scale, model.yard_tonnes
    if top == 0:
        return np.zeros(1), True
    amounts = np.array([model.shift_tonnes, model.opening_yard_tonnes, *scale.means]) / top
    for steps in range(1, most * (not scale.has_ranges)):
        if np.allclose(amounts * steps, np.rint(amounts * steps), rtol=0, atol=1e-9):
            return np.linspace(0, top, steps + 1), True
    shifts = top / model.shift_tonnes
    if COARSE * shifts < most:
        return np.linspace(0, top, min(max(math.ceil(FINE * shifts) + 1, 11), most)), False
    # A day moves the yard by about the swing of the intake, so the ends need to be fine on that scale.
    unit = max(model.shift_tonnes, float(np.ptp(scale.means)) / 4)
    along = np.linspace(-1, 1, most)
    from_end = unit * np.sinh((1 - np.abs(along)) * np.arcsinh(top / (2 * unit)))
    return np.where(along < 0, from_end, top - from_end), False
