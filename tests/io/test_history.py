import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

from gatework.io import open_table, select_history

DAYS = pd.date_range("2021-03-05", periods=30)
MONTHS = pd.date_range("1995-01-01", periods=80, freq="MS")
HOURS = pd.date_range("2021-03-12 22:00", periods=30, freq="h")
QUARTERS = pd.date_range("2019-01-01", periods=9, freq="QS")


@pytest.fixture(scope="session")
def history(saved):
    return lambda text, **options: select_history(open_table(saved(text)), **options)


def lines(header, cells):
    return header + "\n" + "".join(f"{cell};{10 * i + 7}\n" for i, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("times", "form"),
    [
        *((DAYS, form) for form in ["%F", "%Y%m%d", "%Y/%m/%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%d.%m.%y"]),
        *((DAYS, form) for form in ["%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%a, %d %B %Y", "%Y年%m月%d日"]),
        *((MONTHS, form) for form in ["%Y-%m", "%Y%m", "%b %Y", "%b-%y", "%m/%Y", "%m.%Y", "%Y.%m", "%YM%m"]),
        *((MONTHS, form) for form in ["%Y %B", "%d/%m/%Y", "%m/%d/%Y"]),
        *((HOURS, form) for form in ["%FT%T", "%F %T.000", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M", "%Y%m%d%H"]),
        (DAYS, "%y-%m-%d"),
        (pd.date_range("2020-12-14", periods=5, freq="7D"), "%G-W%V"),
        (pd.date_range("1949-01-01", periods=400, freq="MS"), "%b-%y"),
    ],
)
def test_date_forms(history, times, form):
    got = history(lines("when;v", times.strftime(form)))
    assert (got.time, got.target) == ("when", ["v"])
    assert got.frame["when"].tolist() == list(times)


@pytest.mark.parametrize(
    ("header", "cells", "times"),
    [
        ("q", [f"{t.year}Q{t.quarter}" for t in QUARTERS], QUARTERS),
        ("q", [f"Q{t.quarter} {t.year}" for t in QUARTERS], QUARTERS),
        ("Year;Quarter", [f"{t.year};Q{t.quarter}" for t in QUARTERS], QUARTERS),
        ("Month;Year", MONTHS.strftime("%B;%Y"), MONTHS),
        ("year;month;day;hour", HOURS.strftime("%Y;%m;%d;%H"), HOURS),
        ("Uhr;Tag", HOURS.strftime("%H:%M;%d.%m.%Y"), HOURS),
        ("date;hour", HOURS.strftime("%Y%m%d;%H"), HOURS),
        ("anno", range(1990, 2000), range(1990, 2000)),
        ("n", range(1, 9), range(1, 9)),
        ("date", range(44260, 44290), DAYS),
        ("timestamp", [int(t.timestamp()) for t in HOURS], HOURS),
        ("date", [f"{44267 + hour / 24:.7f}" for hour in range(22, 52)], HOURS),
        ("timestamp", [1000 * int(t.timestamp()) + 7 for t in HOURS], HOURS + pd.Timedelta("7ms")),
        ("timestamp", [f"{int(t.timestamp())}.1" for t in HOURS], HOURS + pd.Timedelta("100ms")),
        ("t", ["0,5", "1", "1,5"], [0.5, 1, 1.5]),
    ],
)
def test_times_in_other_shapes(history, header, cells, times):
    got = history(lines(header + ";v", cells))
    assert got.target == ["v"]
    assert got.frame[got.time].tolist() == list(times)


def test_offsets_across_a_clock_change(history):
    hours = pd.date_range("2021-10-31", periods=6, freq="h", tz="Europe/Berlin")
    assert history(lines("t;v", hours)).frame["t"].tolist() == list(hours.tz_convert("UTC"))
    days = pd.date_range("2021-10-29", periods=6, tz="Europe/Berlin")
    assert history(lines("t;v", days)).frame["t"].tolist() == list(days.tz_localize(None))


@pytest.mark.parametrize(("dayfirst", "first"), [(True, "2021-07-03"), (False, "2021-03-07")])
def test_dayfirst_settles_what_cannot_be_told(history, dayfirst, first):
    text = lines("d;v", ["3/7/2021", "3/8/2021", "3/9/2021"])
    with pytest.raises(ValueError, match=r"'3/7/2021'.*--dayfirst"):
        history(text)
    assert history(text, dayfirst=dayfirst).frame["d"][0] == pd.Timestamp(first)
    assert history(lines("d;v", ["2021/03/07"]), dayfirst=dayfirst).frame["d"][0] == pd.Timestamp("2021-03-07")


def test_roles_order_and_notes(history):
    text = ",Sales,Shop,Price,Day,Note\n0,5,07,1.5,2021-01-02,x\n1,,07,2,2021-01-03,y\n2,4,07,2,2021-01-01,z\n"
    got = history(text, series="shop", known=["price"])
    assert got.frame.drop(columns="Day").astype(object).map(lambda x: -1 if pd.isna(x) else x).to_dict("list") == {
        "Shop": ["07"] * 3,
        "Sales": [4, 5, -1],
        "Price": [2, 1.5, 2],
    }
    assert got.notes == [
        "missing values in 'Sales': 1",
        "time: 'Day'; target: 'Sales'; series: 'Shop'; known: 'Price'; not used: 'column 1', 'Note'",
    ]
    assert history(text, target=["sales,price"]).target == ["Sales", "Price"]


@pytest.mark.parametrize("values", [[1, 2, 3, 4], [2001, 2002, 2003], [9, 3, 5]])
def test_a_lone_column_is_the_target(history, values):
    got = history("v\n" + "\n".join(map(str, values)))
    assert got.time is None
    assert got.frame["v"].tolist() == values


def test_parquet_keeps_its_index_and_zone(tmp_path):
    frame = pd.DataFrame({"v": range(30), "s": "a"}, HOURS.tz_localize("UTC").tz_convert("Asia/Tokyo"))
    frame.to_parquet(tmp_path / "a.parquet")
    got = select_history(open_table(tmp_path / "a.parquet"))
    assert str(got.frame[got.time].dt.tz) == "Asia/Tokyo"
    assert got.frame[got.time].tolist() == list(frame.index)
    assert got.frame["v"].tolist() == list(range(30))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("d,a,b\n2021-01-01,1,5\n2021-01-02,7,3\n", {}, "'a', 'b' to forecast.*--target"),
        ("d,e,v\n2021-01-01,2021-02-01,5\n2021-01-02,2021-02-02,3\n", {}, "'d', 'e' is the time.*--time"),
        ("d,v\n2021-01-01,a\n2021-01-02,b\n", {}, "expected a column of numbers"),
        ("date,v\n20210101,\n20210102,\n", {}, "expected a column of numbers"),
        ("d,v\n2021-01-01,1\n,2\n2021-01-03,3\n", {}, "row 3, column 'd'.*empty cell"),
        ("d,v\n2021-02-28,1\n2021-02-30,2\n", {}, "row 3.*'2021-02-30'"),
        ("d,v\n13/01/2021,1\n14/01/2021,1\n01/15/2021,2\n", {}, "row 4.*same form"),
        ("date,v\n20210228,1\n20210230,2\n", {}, "row 3.*20210230"),
        ("d,v\n2021-01-01,1\n", {"time": "d", "series": "D"}, "one role"),
    ],
)
def test_mistakes_are_named(history, text, options, message):
    with pytest.raises(ValueError, match=message):
        history(text, **options)


CELLS = st.sampled_from(
    [
        "",
        "date",
        "year",
        "month",
        "hour",
        "Total",
        "1",
        "2",
        "0",
        "-1.5",
        "1,234",
        "2021",
        "2021-01-05",
        "3/7/21",
        "2021Q1",
        "Jan 2021",
        "19580329",
        "25:00",
        "10:30",
        "2021-01-05T10:00+01:00",
        "0001-01-01 0:00+14",
        "9999-12-31 24:00",
        "1e400",
        "NA",
        '"',
        "#",
        "²",
        "٣",
        "\x00",
        "2021-W54",
    ]
) | st.text(max_size=3)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(rows=st.lists(st.lists(CELLS, max_size=3), max_size=5), separator=st.sampled_from(",;\t"))
def test_any_table_is_read_or_refused_in_one_line(saved, rows, separator):
    path = saved("\n".join(map(separator.join, rows)))
    try:
        got = select_history(open_table(path))
    except ValueError as error:
        assert type(error) is ValueError
        assert "\n" not in str(error)
    else:
        assert got.frame[got.target[0]].notna().any()
