"""Solve the relaxation of a whole catalogue, as plain arrays."""

from typing import NamedTuple

import numpy as np

from policysim.policies.assortment.relaxation import families, ladder
from policysim.policies.assortment.relaxation.families import Priors
from policysim.policies.assortment.relaxation.ladder import Ladder
from policysim.policies.assortment.relaxation.prices import Market, best_prices, chances_above, clairvoyant_price
from policysim.sim.arrays import Floats, Ints

MOST_ALONE = 12  # priors that each get a ladder of their own while the prices are sought
MOST_FAMILIES = 32
NODES, FAMILY_NODES = 192, 96
TABLE_ENTRIES = 6_000_000  # fewer families share the ladders of a long season


class Relaxation(NamedTuple):
    """`bonuses` is by (period, cell). The cells are the nodes of every family's ladder, and then each prior untried."""

    bound: Floats  # on the season's margin after swap costs; a single number
    prices: Floats
    bonuses: Floats
    worths: Floats  # by node, the expected margin per period
    rungs: Ints  # by (family, rung), the first node
    scales: Floats  # by family, margin and rate
    family_of: Ints  # by product
    untried_cell: Ints  # by product


def relax(market: Market, priors: Priors) -> Relaxation:
    guess = clairvoyant_price(priors, market.slots)
    most = max(min(MOST_FAMILIES, TABLE_ENTRIES // (FAMILY_NODES * market.periods**2)), 1)
    alone = families.each_alone(priors)
    is_small = len(alone) <= min(MOST_ALONE, most)
    groups = alone
    family_of: Ints = np.arange(len(alone))
    if not is_small:
        # Those that may or may not deserve a slot matter most.
        doubt = chances_above(priors, 0.8 * guess) * (1 - chances_above(priors, 1.2 * guess))
        groups, family_of = families.grouped(priors, priors.counts * (doubt + 1e-3), most, guess)
    is_contested = market.slots < priors.counts.sum()
    prices, ladders = best_prices(market, groups, guess * is_contested, NODES if is_small else FAMILY_NODES)

    # Any prices give a bound, provided that each prior's own problem is solved at them.
    bound, untried = market.slots * prices.sum(), np.empty((len(alone), market.periods), np.float32)
    for number, prior in enumerate(alone):
        own = ladders[number] if is_small else market.ladder(prior, prices, FAMILY_NODES)
        values, bonuses = ladder.solve(own, prices, market.swap_cost, 0.0)
        bound, untried[number] = bound + prior.counts[0] * values[0], bonuses[0]

    starts = np.cumsum([0, *(len(own.shapes) for own in ladders)])
    tables = [_bonuses(own, prices, market) for own in ladders]
    return Relaxation(
        bound=np.array(bound),
        prices=prices,
        bonuses=np.ascontiguousarray(np.vstack([*tables, untried, untried[-1:]]).T),  # a spare cell, to read past
        worths=np.concatenate([_worths(own) for own in ladders]),
        rungs=np.array([own.rungs + start for own, start in zip(ladders, starts, strict=False)]),
        scales=np.array([(own.margin, own.rate) for own in ladders]),
        family_of=family_of[priors.of_product],
        untried_cell=starts[-1] + priors.of_product,
    )


def _rung_of(own: Ladder) -> Ints:
    return np.repeat(np.arange(len(own.rungs) - 1), np.diff(own.rungs))


def _worths(own: Ladder) -> Floats:
    return own.margin * own.shapes / (own.rate + _rung_of(own))


def _bonuses(own: Ladder, prices: Floats, market: Market) -> Floats:
    """A period too early for a rung takes the figure of the first that can reach it."""
    bonuses = ladder.solve(own, prices, market.swap_cost, 0.0).bonuses
    periods = np.maximum(np.arange(market.periods), _rung_of(own)[:, None])
    return np.take_along_axis(bonuses, periods, axis=1).astype(np.float32)
