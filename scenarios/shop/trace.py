"""One replication's events, down to single customers."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from policysim.scenarios.study.events import check_count
from policysim.scenarios.study.tasks import Contender
from policysim.sim.clock import DELIVERY_HOUR, EVENING_HOUR, OPENING_HOUR, WEEKDAYS, time_text, weekday_of
from policysim.sim.shop.diary import Diary
from policysim.sim.streams import Streams

COLUMNS = ["day", "weekday", "time", "event", "units", "on_hand", "on_order", "backorders", "detail"]

Event = tuple[int, float, str, int, int, int, str]  # day, hour, event, units, net stock, on order, detail


def trace(contender: Contender, replication: int, days: int) -> pd.DataFrame:
    """The engine draws each day's total. Its customers, who want a unit each, are given times on another stream."""
    check_count(days * (contender.models["shop"].demand.means.mean() + 3))
    rows = [
        (day, WEEKDAYS[weekday_of(day)], time_text(hour), event, units, max(net, 0), on_order, max(-net, 0), detail)
        for day, hour, event, units, net, on_order, detail in _events(contender, replication, days)
    ]
    table, calendar = pd.DataFrame(rows, columns=COLUMNS), contender.models["shop"].calendar
    if calendar.start:
        table.insert(1, "date", calendar.dates(table.day.to_numpy()).astype(str))
    return table


def _events(contender: Contender, replication: int, days: int) -> Iterator[Event]:
    diary, model = Diary(), contender.models["shop"]
    with contender.world(range(replication, replication + 1)) as world:
        world.stages["shop"].watchers.append(diary)
        world.run(days)
    arrivals = Streams(contender.seed).open("customer times", world.ledger.lanes)
    names = ("net_stock", "position", "order", "demand", "sales", "waste")
    unmet = "backordered" if model.backorders else "lost"
    for tonight, entry in enumerate(np.hstack([diary[name] for name in names]).tolist()):
        net, position, order, demand, sales, waste = entry
        day, on_order = tonight + 1, position - net + order
        if order:
            due = f"due on day {model.calendar.next_open(tonight + model.lead_days)}"
            yield tonight, EVENING_HOUR, "order", order, net, on_order, due + " or later" * (len(model.delays) > 1)
        for placed_on, units in diary.trucks[day].items():
            net, on_order = net + units.item(), on_order - units.item()
            yield day, DELIVERY_HOUR, "truck", units.item(), net, on_order, f"ordered on day {placed_on}"
        shares = np.sort(arrivals.uniforms(day, demand)[:, 0])
        for number, hour in enumerate((OPENING_HOUR + (EVENING_HOUR - OPENING_HOUR) * shares).tolist()):
            net -= number < sales or model.backorders
            yield day, hour, "sale" if number < sales else unmet, 1, net, on_order, ""
        if waste:
            net -= waste
            yield day, EVENING_HOUR, "waste", waste, net, on_order, "out of date"
        totals = f"demand {demand}, sold {sales}, {unmet} {demand - sales}"
        totals = totals if model.calendar.is_open(day) else "closed all day"
        yield day, EVENING_HOUR, "close", demand, net, on_order, totals + " (warm-up)" * (day <= contender.warmup_days)
