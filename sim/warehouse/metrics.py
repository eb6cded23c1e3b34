"""The warehouse's metrics."""

from typing import Any

from policysim.sim.metrics import COST, Metric, component

RECEIVED, DONE, TRIPS = "orders_received_per_day", "throughput_per_day", "trips_per_day"


def _ratio(
    name: str, label: str, unit: str, numerator: str, denominator: str, empty: float | None = 0.0, **more: Any
) -> Metric:
    return Metric(name, label, unit, kind="ratio", of=(numerator, denominator), empty=empty, **more)


def _part(name: str, label: str, unit: str) -> Metric:
    return Metric(name, label, unit, role="part")


UNSETTLED = Metric("unsettled_share", "Share of runs in which the queue never settles", "share", "lower")
METRICS = (
    _ratio("cost_per_order", "Cost per order", "money", COST.name, DONE, better="lower", role="headline", empty=None),
    _ratio("late_share", "Late share", "share", "late_orders_per_day", RECEIVED, better="lower", role="service"),
    Metric("p95_order_minutes", "95th percentile order time", "min", "lower", role="service"),
    _ratio("mean_order_minutes", "Mean order time", "min", "order_minutes_per_day", RECEIVED, better="lower"),
    _ratio("mean_wait_minutes", "Mean wait for a robot", "min", "wait_minutes_per_day", RECEIVED, better="lower"),
    *map(component, ("robot", "travel", "lateness")),
    Metric(RECEIVED, "Orders received per day", "orders"),
    Metric(DONE, "Orders finished per day", "orders", "higher"),
    Metric("late_orders_per_day", "Late orders per day", "orders", "lower"),
    Metric("opening_backlog", "Orders open at the start", "orders"),
    Metric("backlog", "Orders open at the end", "orders", "lower"),
    UNSETTLED,
    Metric(TRIPS, "Trips per day", "trips"),
    Metric("distance_m_per_day", "Distance per day", "m", "lower"),
    _ratio("utilisation", "Utilisation", "share", "busy_hours_per_day", "robot_hours_per_day"),
    _ratio("mean_trip_seconds", "Mean trip time", "s", "trip_seconds_per_day", TRIPS),
    _ratio("free_flow_trip_seconds", "Mean trip time without traffic or queues", "s", "work_seconds_per_day", TRIPS),
    Metric("traffic_hours_per_day", "Robot time lost to traffic per day", "h", "lower"),
    _ratio(
        "traffic_share",
        "Share of trip time lost to traffic",
        "share",
        "traffic_hours_per_day",
        "trip_hours_per_day",
        better="lower",
    ),
    Metric("station_wait_hours_per_day", "Robot time queuing at stations per day", "h", "lower"),
    Metric("charging_hours_per_day", "Robot time on charging visits per day", "h", "lower"),
    Metric("trips_cut_per_day", "Batches cut to fit per day", "trips", "lower"),
    _part("order_minutes_per_day", "Time that orders are open", "min"),
    _part("wait_minutes_per_day", "Time that orders wait for a robot", "min"),
    _part("trip_seconds_per_day", "Time of the finished trips", "s"),
    _part("trip_hours_per_day", "The same in hours", "h"),
    _part("work_seconds_per_day", "The same without waiting", "s"),
    _part("busy_hours_per_day", "Robot time on trips", "h"),
    _part("robot_hours_per_day", "Robot time paid for", "h"),
)
