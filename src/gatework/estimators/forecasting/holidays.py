"""Recognising public holidays among the working days that a series lacks."""

from collections.abc import Iterable

import pandas as pd
from pandas.tseries import holiday as rules
from pandas.tseries.holiday import MO, Holiday

_US = [
    Holiday("New Year's Day (US)", month=1, day=1, observance=rules.sunday_to_monday),
    Holiday("New Year's Eve on a Friday", month=12, day=31, days_of_week=(4,)),
    rules.USMartinLutherKingJr,
    rules.USPresidentsDay,
    rules.GoodFriday,
    rules.USMemorialDay,
    Holiday("Juneteenth", month=6, day=19, start_date="2021-06-18", observance=rules.nearest_workday),
    Holiday("Independence Day", month=7, day=4, observance=rules.nearest_workday),
    rules.USLaborDay,
    rules.USColumbusDay,
    Holiday("Veterans Day", month=11, day=11, observance=rules.nearest_workday),
    rules.USThanksgivingDay,
    Holiday("Christmas Day (US)", month=12, day=25, observance=rules.nearest_workday),
]
_UK = [
    Holiday("New Year's Day (UK)", month=1, day=1, observance=rules.next_monday),
    rules.GoodFriday,
    rules.EasterMonday,
    Holiday("Early May bank holiday", month=5, day=1, offset=pd.DateOffset(weekday=MO(1))),
    Holiday("Spring bank holiday", month=5, day=31, offset=pd.DateOffset(weekday=MO(-1))),
    Holiday("Summer bank holiday", month=8, day=31, offset=pd.DateOffset(weekday=MO(-1))),
    Holiday("Christmas Day (UK)", month=12, day=25, observance=rules.next_monday),
    Holiday("Boxing Day", month=12, day=26, observance=rules.next_monday_or_tuesday),
]
_FIXED = [(1, 1), (1, 6), (5, 1), (8, 15), (10, 3), (11, 1), (12, 24), (12, 25), (12, 26), (12, 31)]
_EUROPE = [
    rules.GoodFriday,
    rules.EasterMonday,
    Holiday("Ascension Day", month=1, day=1, offset=[pd.offsets.Easter(), pd.offsets.Day(39)]),
    Holiday("Whit Monday", month=1, day=1, offset=[pd.offsets.Easter(), pd.offsets.Day(50)]),
    *(Holiday(f"{month:02}-{day:02}", month=month, day=day) for month, day in _FIXED),
]
_BY_NAME = {rule.name: rule for rule in _US + _UK + _EUROPE}


def find_holidays(seen: pd.DatetimeIndex, weekdays: str) -> tuple[str, ...]:
    """Name the holidays that the last three years of `seen` days keep, by the best-fitting region.

    They must explain a third of the absent working days. Otherwise days go missing at random, and some
    fall on holidays by chance.
    """
    days = pd.date_range(max(seen.min(), seen.max() - pd.Timedelta(days=3 * 365)), seen.max())
    working = days[[weekdays[day] == "1" for day in days.day_of_week]]
    absent = working.difference(seen)
    if absent.empty:
        return ()
    dates = {name: working.intersection(rule.dates(days[0], days[-1])) for name, rule in _BY_NAME.items()}
    kept = {name: len(due) for name, due in dates.items() if len(due) and due.isin(absent).all()}
    regions = ([rule.name for rule in region if rule.name in kept] for region in (_US, _UK, _EUROPE))
    best = max(regions, key=lambda names: sum(map(kept.__getitem__, names)))
    return tuple(best) if 3 * sum(map(kept.__getitem__, best)) >= len(absent) else ()


def holiday_dates(names: Iterable[str], start: pd.Timestamp, end: pd.Timestamp) -> pd.DatetimeIndex:
    """Return the dates of the named holidays from `start` to `end`."""
    return pd.DatetimeIndex([day for name in names for day in _BY_NAME[name].dates(start, end)])
