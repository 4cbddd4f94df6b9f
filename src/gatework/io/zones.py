"""Time zones, recognised by what their clock changes leave in a column of times."""

from collections.abc import Iterator
from contextlib import suppress
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import pandas as pd
from babel.core import get_global


def zone_of(instants: pd.DatetimeIndex, local: pd.DatetimeIndex) -> ZoneInfo | None:
    """Return a zone whose clocks showed the `local` times at those instants."""
    for zone in _zones():
        if all((instants[:n].tz_convert(zone).tz_localize(None) == local[:n]).all() for n in (1, len(local))):
            return zone
    return None


def clocks_repeat(local: pd.DatetimeIndex) -> bool:
    """Tell whether the clocks of some zone showed each of these times twice, as they went back in autumn."""
    return any(local.tz_localize(zone, ambiguous="NaT", nonexistent="shift_forward").isna().all() for zone in _zones())


def _zones() -> Iterator[ZoneInfo]:
    """The Unicode CLDR's short list of zones, which has a city for each set of rules."""
    for name in get_global("windows_zone_mapping").values():
        with suppress(ZoneInfoNotFoundError):  # a system may lack a name
            yield ZoneInfo(name)
