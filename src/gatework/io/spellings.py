"""What dates and times of day look like, in English and in other languages."""

import re
from collections.abc import Iterable

import numpy as np

from gatework.io.cells import mostly
from gatework.io.languages import WORD, folded, month_numbers, names_part

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(MONTHS)})[a-z]{{0,6}}\.?"
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? "
_CLOCK = (
    r"(?P<hour>\d\d?)[:.h](?P<minute>[0-5]\d)(?:[:.](?P<second>[0-5]\d(?:[.,]\d{1,9})?))? ?(?P<half>[ap]m)?"
    r" ?(?P<zone>z|utc|gmt|[-+](?:0\d|1[0-4])(?::?[0-5]\d)?)?"
)
_DAY = "|".join(
    [
        r"\d{1,4}(?:[-/]|\. ?)\d\d?(?:[-/]|\. ?)(?:\d{4}|\d\d?)(?<!\.\d{3})",
        r"\d{4}[-/]\d\d?|\d\d?[-/]\d{4}",
        r"\d{4}[-/ ]?(?:[qm]|[kc]?w ?)\d\d?|(?:q[1-4]|(?:[kc]?w|week) ?\d\d?(?=\D))[-/ ]?\d{4}",
        rf"(?:\d{{1,4}}(?:st|nd|rd|th|\.)?[-/ ]?)?{_MONTH}[-/ ]?(?:\d\d?(?:st|nd|rd|th)?(?:,? |[-/]))?\d{{1,4}}",
        rf"\d{{4}}[-/ ]{_MONTH}(?:[-/ ]\d\d?)?",
        r"\d{4}[年년] ?\d\d?[月월](?: ?\d\d?[日일])?",
        r"\d{8}(?=[t ])",
    ]
)
CLOCK = re.compile(r"(?=\d\d?[:h])" + _CLOCK + r"(?: ?[-–] ?\d\d?:\d\d)?", re.IGNORECASE)
DOTTED_CLOCK = re.compile(r"([01]?\d|2[0-4])\.([0-5]\d)(\.[0-5]\d)?")
# A span of time is dated by its start.
DATE = re.compile(
    rf"(?:{_WEEKDAY})?(?P<day>{_DAY})(?:(?:t|,? +){_CLOCK})?(?: (?:[-–]|to) \d[-\d./: ]+)?", re.IGNORECASE
)
_CLOCK_NAME = re.compile(r"(?i)time|clock|(uhr)?zeit|uhr|tid|tijd|klo|kl\.?|(kellon)?aika|время")
_LETTER = r"[^\W\d_]"
# What other languages put around a month's name: a weekday, "de", "1er", and the Russian or Polish for "year".
_FILLER = re.compile(
    rf"^{_LETTER}[^\d ]* (?=\d\d?\.? {_LETTER})|(?<={_LETTER} \d{{4}}) {_LETTER}+$"
    r"|(?<= )del? |(?<=\d)er\b| ?(?<=[\d ])[гr]\.?$"
)
_MAY_NAME_A_MONTH = re.compile(
    rf"(\d{{1,4}}\.?[-/ ])?{_LETTER}{{3,12}}[-/. ]{{1,2}}(\d\d|[12]\d{{3}})\b.*"
    rf"|[12]\d{{3}}\.?[-/ ]{_LETTER}{{3,12}}.{{0,5}}"
)


def is_date(cell: str) -> bool:
    """Tell whether a cell is written like a date, in any language."""
    return bool(DATE.fullmatch(cell)) or (_is_worded(cell) and bool(DATE.fullmatch(in_english([cell])[0])))


def are_dates(cells: list[str]) -> bool:
    """Tell whether most cells are dates. Ids such as "set 12" are not, nor times such as 18.00.00."""
    if mostly(DATE, cells):
        return not is_dotted_clock("", cells)
    words = {word for cell in cells for word in WORD.findall(cell)}
    may_be_ids = len(words) < 2 and not any(re.search(r"\d{4}", cell) for cell in cells)
    return not may_be_ids and 2 * sum(map(is_date, cells)) > len(cells)


def is_dotted_clock(name: str, cells: list[str]) -> bool:
    """Tell times such as 18.00 from prices and dates, by a whole hour with seconds, their name, or their even steps."""
    times = [match for cell in set(cells) if (match := DOTTED_CLOCK.fullmatch(cell))]
    if not times or len(times) < len(set(cells)):
        return False
    if times[0][3]:
        return any(time[2] == "00" for time in times)
    minutes = np.sort([60 * int(time[1]) + int(time[2]) for time in times])
    all_day = len(times) >= 24 and len(set(np.diff(minutes))) == 1 and np.ptp(minutes) >= 23 * 60
    return bool(all_day or _CLOCK_NAME.fullmatch(name) or names_part(name, "hour"))


def in_english(cells: Iterable[str]) -> list[str]:
    """Return cells with each month's name in three English letters, taking them all to be in one language."""
    cells = [_FILLER.sub("", folded(cell)) for cell in cells]
    months = month_numbers({word for cell in cells for word in WORD.findall(cell)})
    named = (
        WORD.sub(lambda word: MONTHS[months[word[0]] - 1] if word[0] in months else word[0], cell) for cell in cells
    )
    return [re.sub(r"(?<=[a-z])\.(?=\d)|\. ", " ", cell).replace(".-", "-").rstrip(".") for cell in named]


def is_english(cell: str) -> bool:
    """Whether a date can be read as it is. The French "mars" can, but the Finnish "marraskuu" is November."""
    return bool((date := DATE.fullmatch(cell)) and not re.search("(?i)marr", date["day"]))


def _is_worded(cell: str) -> bool:
    """A quick test, which spares most tables the loading of every language."""
    return len(cell) < 50 and bool(_MAY_NAME_A_MONTH.fullmatch(_FILLER.sub("", folded(cell))))
