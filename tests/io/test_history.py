import pandas as pd
import pytest
from babel.dates import format_date
from hypothesis import given, settings, strategies as st

from gatework.io import open_table, select_history

DAYS = pd.date_range("2021-03-05", periods=30)
MONTHS = pd.date_range("1995-01-01", periods=80, freq="MS")
HOURS = pd.date_range("2021-03-12 22:00", periods=30, freq="h")
WEEKS = pd.date_range("2020-11-02", periods=30, freq="7D")  # with a 53rd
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
        *((DAYS, form) for form in ["%d %b %Y", "%b-%d-%Y", "%d-%b-%y", "%B %d, %Y", "%a, %d %B %Y", "%Y年%m月%d日"]),
        *((MONTHS, form) for form in ["%Y-%m", "%Y%m", "%b %Y", "%b-%y", "%m/%Y", "%m.%Y", "%Y.%m", "%YM%m"]),
        *((MONTHS, form) for form in ["%Y %B", "%d/%m/%Y", "%m/%d/%Y"]),
        *((HOURS, form) for form in ["%FT%T", "%F %T.000", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M", "%Y%m%d%H"]),
        *((HOURS, form) for form in ["%d.%m.%Y %H.%M", "%d/%m/%Y %Hh%M", "%d.%m.%Y %H:%M - %d.%m.%Y %H:59"]),
        *((WEEKS, form) for form in ["%G%V", "KW %V/%G", "%G W%V"]),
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
        ("Jahr;Monat", MONTHS.strftime("%Y;%m"), MONTHS),
        ("Год;Месяц", [f"{t.year};{format_date(t, 'LLLL', 'ru')}" for t in MONTHS], MONTHS),
        ("year;month;tag", MONTHS.strftime("%Y;%m;x"), MONTHS),
        ("year;month;date", [f"{t.year:,};{t.month};{t.day}" for t in DAYS], DAYS),
        ("Year;Week", WEEKS.strftime("%G;%V"), WEEKS),
        ("Woche", WEEKS[9:20].strftime("%G%V"), WEEKS[9:20]),
        ("week", WEEKS.strftime("%G-%V"), WEEKS),
        ("year;month;date_of_month;day_of_week", DAYS.strftime("%Y;%m;%d;%u"), DAYS),
        ("Date;Time", HOURS.strftime("%d/%m/%Y;%H.%M.%S"), HOURS),
        ("Päivä;Klo", HOURS.strftime("%d.%m.%Y;%H.%M"), HOURS),
        ("Tag;Von", HOURS.strftime("%d.%m.%Y;%H:00 - %H:59"), HOURS),
        ("season", ["2010/11", "2011/12", "2012/13"], [2010, 2011, 2012]),
        ("t", [f"2021-01-01 00:00:00.{n:09}" for n in (0, 500)], pd.date_range("2021", periods=2, freq="500ns")),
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


@pytest.mark.parametrize("language", ["de", "fr", "es", "it", "pt", "nl", "ru", "pl", "tr", "sv", "fi", "cs", "el"])
@pytest.mark.parametrize("form", ["LLLL y", "MMM-yy", "d MMMM y", "long", "full"])
def test_month_names_in_other_languages(history, language, form):
    got = history(lines("m;v", [format_date(month, form, language) for month in MONTHS[::-1]]))
    assert got.frame["m"].tolist() == list(MONTHS)
    assert got.frame["v"].is_monotonic_decreasing


@pytest.mark.parametrize("cells", [["H1 2021", "H2 2020", "H1 2020"], ["März", "Februar", "Januar"]])
def test_what_looks_like_dates_is_never_taken_for_row_numbers(history, cells):
    with pytest.raises(ValueError, match=rf"expected a date, got '{cells[0]}'.*--time none"):
        history(lines("p;v", cells))
    assert history(lines("p;v", cells), time="none").frame["v"].tolist() == [7, 17, 27]


@pytest.mark.parametrize("ids", [["set 10", "set 11", "set 12"], ["Store 21", "Shop 22", "Depot 23"]])
def test_ids_are_not_taken_for_months(history, ids):
    got = history(lines("d;id;v", [f"{day:%F};{id_}" for day in DAYS for id_ in ids]))
    assert (got.time, got.series) == ("d", ["id"])


@pytest.mark.parametrize("form", ["%F", "%b-%y", "%Y%m", "%m.%Y"])
def test_a_column_for_each_period(history, form):
    header = ";".join(["sku", "name", *MONTHS[:4].strftime(form), "Total"])
    got = history(f"Sales\n\n{header}\n101;Tea;1;2;3;4;10\n102;Tea;5;;7,5;8;20,5\nTotal;;6;2;10,5;12;30,5\n")
    frame = got.frame.sort_values("value")
    assert frame.to_dict("list") == {
        "date": list(MONTHS[[0, 1, 2, 3, 0, 2, 3]]),
        "sku": ["101"] * 4 + ["102"] * 3,
        "value": [1, 2, 3, 4, 5, 7.5, 8],
    }


def test_part_of_the_time_in_the_header_and_part_in_a_column(history):
    table = pd.DataFrame({"Year": MONTHS.year, "Month": MONTHS.strftime("%b"), "v": range(80)})
    for rows, columns in (("Year", "Month"), ("Month", "Year")):
        got = history(table.pivot(index=rows, columns=columns, values="v").to_csv())
        assert (got.frame[got.time].tolist(), got.frame["value"].tolist()) == (list(MONTHS), list(range(80)))
    got = history("day,00:00,08:00,16:00\n2021-01-01,1,2,3\n2021-01-02,4,5,6\n")
    assert got.frame[got.time].tolist() == list(pd.date_range("2021", periods=6, freq="8h"))


def test_months_with_no_year_are_steps_of_each_row(history):
    got = history(pd.DataFrame([range(12), range(12)], ["a", "b"], MONTHS[:12].strftime("%b")).to_csv(index_label="id"))
    assert (got.series, got.frame[got.time].unique().tolist()) == (["id"], list(range(1, 13)))


def test_numbered_columns_are_steps_only_where_rows_have_no_time(history):
    header, values = ",".join(f"d_{i}" for i in range(1, 10)), ",".join("5" * 9)
    assert history(f"id,{header}\na,{values}\nb,{values}\n").frame["step"].max() == 9
    for text in (f"id,{header}\n2021-01-01,{values}\n2021-01-02,{values}\n", "d,2001,2002,2003\n2021-01-01,1,2,3\n"):
        with pytest.raises(ValueError, match="to forecast; name it with --target"):
            history(text)


def test_the_columns_that_tell_series_apart_are_found(history):
    rows = [f"{day:%F};{shop};{item};EUR" for day in DAYS for shop in "ab" for item in (101, 102)]
    text = lines("d;shop;item;unit;order;v", [f"{row};o{i}" for i, row in enumerate(rows)])
    assert history(text, target=["v"]).series == ["shop", "item"]
    assert history(text, target=["v"], is_log=True).series == []
    assert history(lines("d;order;v", [f"{row[:10]};o{i}" for i, row in enumerate(rows)])).series == []


def test_a_mistyped_id_joins_its_series(history):
    rows = [f"{day:%F};{shop}" for day in DAYS for shop in ("North", "South")]
    got = history(lines("d;shop;v", [rows[0].upper(), *rows[1:]]))
    assert got.frame["shop"].tolist() == ["North", "South"] * 30
    assert "spellings of the same series: 'NORTH', 'North'" in got.notes[0]


def test_offsets_across_a_clock_change(history):
    hours = pd.date_range("2021-10-31", periods=6, freq="h", tz="Europe/Berlin")
    assert history(lines("t;v", hours)).frame["t"].astype(str).tolist() == list(hours.astype(str))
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
        ("period,v\n202251,1\n202252,1\n202253,2\n202301,2\n", {}, "row 4.*ISO week"),
        ("year,week,v\n2022,52,1\n2022,53,2\n", {}, "row 3.*ISO week"),
        ("m,v\nMai 2021,1\nJuni 2021,2\nJlui 2021,3\nOkt 2021,4\n", {}, "row 4.*'Jlui 2021'"),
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
