"""The shop's metrics."""

from policysim.sim.metrics import Metric, component

METRICS = (
    Metric("fill_rate", "Fill rate", "share", "higher", "ratio", ("served_per_day", "demand_per_day"), role="service"),
    *map(component, ("holding", "shortage", "order", "goods")),
    Metric("demand_per_day", "Demand per day", "units"),
    Metric("served_per_day", "Served from the shelf per day", "units", "higher"),
    Metric("short_per_day", "Short per day", "units", "lower"),
    Metric("stockouts_per_day", "Days with unmet demand", "share", "lower"),
    Metric("mean_on_hand", "On hand at 18:00", "units", "lower"),
    Metric("mean_backorders", "Backorders at 18:00", "units", "lower"),
    Metric("orders_per_day", "Orders per day", "orders", "lower"),
    Metric("units_ordered_per_day", "Ordered per day", "units"),
    Metric("orders_cut_per_day", "Orders cut to the capacity per day", "orders", "lower"),
)
