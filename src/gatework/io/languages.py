"""The words for months and the parts of a date in many languages, from the Unicode CLDR."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from functools import cache

from babel import Locale
from babel.units import format_unit

LANGUAGES = "en de fr es it pt nl ru pl tr uk sv da nb fi cs sk hu ro el bg hr sl sr sr_Latn lt lv et ca id ms de_AT"
LANGUAGES += " ar he hi zh ja ko"
PARTS = ("year", "quarter", "month", "week", "day", "hour", "minute")
WORD = re.compile(r"[^\W\d_]+")
_SHORT_NAMES = {  # what spreadsheets have besides the words for lengths of time
    "year": "yr yyyy annee 年份",
    "quarter": "qtr",
    "month": "mnth mo 月 月份",
    "week": "wk kw weekofyear weeknumber weekno isoweek kalenderwoche",
    "day": "dd date dag dayofmonth dateofmonth 日",
    "hour": "hr hourending 時 时",
}


def folded(text: str) -> str:
    """Text without capitals or accents."""
    letters = unicodedata.normalize("NFD", text.casefold())
    return unicodedata.normalize("NFC", "".join(c for c in letters if not unicodedata.category(c).startswith("M")))


def month_numbers(words: set[str]) -> dict[str, int]:
    """The months by their `folded` names, in the first language that has the most of these words."""
    best: dict[str, int] = {}
    for months in map(_months, LANGUAGES.split()):
        best = max(best, months, key=lambda names: len(words & names.keys()))
        if words <= best.keys():
            break
    return best


def part_names(names: Collection[str]) -> Iterator[dict[str, str]]:
    """For each language in turn, the names that stand for `PARTS` in it, by part."""
    spelled = {"".join(WORD.findall(folded(name))): name for name in names if not re.search(r"\d", name)}
    for language in LANGUAGES.split():
        yield {part: spelled[word] for word, part in _parts(language).items() if word in spelled}


def names_part(name: str, part: str) -> bool:
    """Tell whether a column is named after one of the `PARTS`, in any language."""
    return part in next(filter(None, part_names([name])), {})


@cache
def _months(language: str) -> dict[str, int]:
    """Every name of a month, and every abbreviation of three letters or more that can mean only one."""
    forms = Locale.parse(language).months
    names = {
        folded(name).rstrip(".").removeprefix("de "): month
        for context in ("format", "stand-alone")
        for width in ("wide", "abbreviated")
        for month, name in forms[context][width].items()
    }
    names |= {"mrz": 3, "maerz": 3} if language.startswith("de") else {}
    starts: dict[str, set[int]] = {}
    for name, month in names.items():
        for length in range(3, len(name)):
            starts.setdefault(name[:length], set()).add(month)
    return {start: min(months) for start, months in starts.items() if len(months) == 1} | names


@cache
def _parts(language: str) -> dict[str, str]:
    short = {word: part for part, words in _SHORT_NAMES.items() for word in words.split()}
    lengths = {part: format_unit(1, f"duration-{part}", locale=language) for part in PARTS}
    return short | {"".join(WORD.findall(folded(length))): part for part, length in lengths.items()}
