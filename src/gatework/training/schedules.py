"""Learning-rate schedules: functions from the share of training done, 0 to 1, to a factor on the rate."""

from collections.abc import Callable
from math import cos, pi

Schedule = str | Callable[[float], float] | None

WARM_UP = 0.05

SCHEDULES: dict[str | None, Callable[[float], float]] = {
    None: lambda done: 1.0,
    "linear": lambda done: 1 - done,
    "cosine": lambda done: (1 + cos(pi * done)) / 2,
    "one_cycle": lambda done: min(0.04 + done / WARM_UP, (1 + cos(pi * done)) / 2),
}


def schedule_function(schedule: Schedule) -> Callable[[float], float]:
    """The function that a name stands for."""
    if callable(schedule):
        return schedule
    if schedule not in SCHEDULES:
        raise ValueError(f"expected a schedule among {list(SCHEDULES)}, or a function, got {schedule!r}")
    return SCHEDULES[schedule]
