"""One replication's events, down to single customers."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from policysim.scenarios.study.tasks import Contender
from policysim.sim.clock import DELIVERY_HOUR, EVENING_HOUR, OPENING_HOUR, WEEKDAYS, weekday_of
from policysim.sim.errors import InputError
from policysim.sim.shop.diary import Diary
from policysim.sim.streams import Streams

MAX_EVENTS = 2_000_000
COLUMNS = ["day", "weekday", "time", "event", "units", "on_hand", "on_order", "backorders", "detail"]

Event = tuple[int, float, str, int, int, int, str]  # day, hour, event, units, net stock, on order, detail


def trace(contender: Contender, replication: int, days: int) -> pd.DataFrame:
    """The engine draws each day's total. Its customers, who want a unit each, are given times on another stream."""
    events = days * (contender.models["shop"].demand.means.mean() + 3)
    if events > MAX_EVENTS:
        raise InputError(f"that is about {events:,.0f} events, and the limit is {MAX_EVENTS:,}. Trace fewer --days.")
    rows = [
        (day, WEEKDAYS[weekday_of(day)], _clock(hour), event, units, max(net, 0), on_order, max(-net, 0), detail)
        for day, hour, event, units, net, on_order, detail in _events(contender, replication, days)
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


def _events(contender: Contender, replication: int, days: int) -> Iterator[Event]:
    diary, model = Diary(), contender.models["shop"]
    with contender.world(range(replication, replication + 1)) as world:
        world.stages["shop"].watchers.append(diary)
        world.run(days)
    arrivals = Streams(contender.seed).open("customer times", world.ledger.lanes)
    names = ("net_stock", "position", "order", "delivery", "demand", "sales")
    unmet = "backordered" if model.backorders else "lost"
    for tonight, entry in enumerate(np.hstack([diary[name] for name in names]).tolist()):
        net, position, order, delivery, demand, sales = entry
        day, on_order = tonight + 1, position - net + order
        if order:
            yield tonight, EVENING_HOUR, "order", order, net, on_order, f"due on day {tonight + model.lead_days}"
        if delivery:
            net, on_order = net + delivery, on_order - delivery
            yield day, DELIVERY_HOUR, "truck", delivery, net, on_order, f"ordered on day {day - model.lead_days}"
        shares = np.sort(arrivals.uniforms(day, demand)[:, 0])
        for number, hour in enumerate((OPENING_HOUR + (EVENING_HOUR - OPENING_HOUR) * shares).tolist()):
            net -= number < sales or model.backorders
            yield day, hour, "sale" if number < sales else unmet, 1, net, on_order, ""
        totals = f"demand {demand}, sold {sales}, {unmet} {demand - sales}"
        yield day, EVENING_HOUR, "close", demand, net, on_order, totals + " (warm-up)" * (day <= contender.warmup_days)


def _clock(hour: float) -> str:
    return "{:02}:{:02}".format(*divmod(int(hour * 60), 60))
