"""The shop's metrics."""

from policysim.sim.metrics import Metric, component

METRICS = (
    Metric("fill_rate", "Fill rate", "share", "higher", "ratio", ("served_per_day", "demand_per_day"), role="service"),
    *map(component, ("holding", "shortage", "order", "goods", "waste")),
    Metric("demand_per_day", "Demand per day", "units"),
    Metric("served_per_day", "Demand served per day", "units", "higher"),
    Metric("short_per_day", "Unmet demand per day", "units", "lower"),
    Metric("stockouts_per_day", "Share of days with unmet demand", "share", "lower"),
    Metric("mean_on_hand", "Stock on hand at 18:00", "units", "lower"),
    Metric("mean_backorders", "Backlog at 18:00", "units", "lower"),
    Metric("wasted_per_day", "Waste per day", "units", "lower"),
    Metric("orders_per_day", "Number of orders per day", "orders", "lower"),
    Metric("units_ordered_per_day", "Quantity ordered per day", "units"),
    Metric("orders_cut_per_day", "Share of nights with an order cut to fit", "share", "lower"),
)
