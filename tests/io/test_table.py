import numpy as np
import pandas as pd
import pytest
import xlwt
from hypothesis import given, settings, strategies as st

from gatework import extras
from gatework.io import open_table, read_table

ROWS = "2021-01-01,1.5\n2021-01-02,2\n2021-01-03,-3.25\n2021-01-04,4\n"
CLEAN = "date,sales\n" + ROWS


@pytest.mark.parametrize(
    ("text", "passed_over"),
    [
        (CLEAN, []),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), []),
        (CLEAN.replace("\n", "\r"), []),
        (CLEAN.replace(",", "\t"), []),
        (CLEAN.replace(",", ";").replace(".", ","), []),
        (CLEAN.replace(",", " , "), []),
        (CLEAN.replace(",", ",,").replace("\n", ",\n"), []),
        ("\n\n" + CLEAN + ",\n\n", []),
        (CLEAN.replace("2\n", "2\n\n,\n"), ["empty rows"]),
        ("sep=;\n" + CLEAN.replace(",", ";"), ["sep="]),
        ("Sales by day\n\n" + CLEAN, ["Sales by day"]),
        ("Category,Food\n" + CLEAN, ["Food"]),
        ("2021\n" + CLEAN, ["2021"]),
        ("Sales, by day, in 2021\n" + CLEAN, ["by day"]),
        ("Exported,2024-05-01\nRows,4\n,\n" + CLEAN, ["Exported", "Rows"]),
        ("date,sales\n-,-\n" + ROWS, ["- -"]),
        ("date,sales\n,EUR\n" + ROWS, ["EUR"]),
        ("date,sales\n(day),(kg)\n" + ROWS, ["(kg)"]),
        (CLEAN + "Total 2021,4.25\nAverage,1.06\nData from us, 2021\n", ["Total", "Average", "from us"]),
        (CLEAN + "Total,4.25\n", ["Total"]),
        (CLEAN + "\nSource: the shop, its till, 2021\nAll provisional\n", ["Source", "provisional"]),
    ],
)
def test_files_as_people_save_them(saved, text, passed_over):
    got = open_table(saved(text))
    assert got.names == ["date", "sales"]
    assert got.numbers("sales").tolist() == [1.5, 2, -3.25, 4]
    assert got.text("date") == [f"2021-01-0{day}" for day in (1, 2, 3, 4)]
    assert len(got.notes) == len(passed_over)
    assert all(word in note for word, note in zip(passed_over, got.notes, strict=True))


@pytest.mark.parametrize(
    ("text", "names", "first_column"),
    [
        (ROWS, ["column 1", "column 2"], [f"2021-01-0{day}" for day in (1, 2, 3, 4)]),
        ("5\n6\n7\n", ["column 1"], ["5", "6", "7"]),
        ("Report\n\nv\n5\n6\n7\nSource: us\n", ["v"], ["5", "6", "7"]),
        ("v\n1,5\n2,5\n3\n", ["v"], ["1,5", "2,5", "3"]),
        ("Title\nv\n1,5\n2,5\n3,25\n4\nTotal\n", ["v"], ["1,5", "2,5", "3,25", "4"]),
        ("v,d\n5,2021-01-01\n6,2021-01-02\n7,2021-01-03\n18,Total\n", ["v", "d"], ["5", "6", "7"]),
        (",v\n0,5\n1,6\n2,7\n", ["column 1", "v"], ["0", "1", "2"]),
        ("y,0,1,2\na,5,6,7\nb,7,8,9\n", ["y", "0", "1", "2"], ["a", "b"]),
        ("v,v\n1,2\n3,4\n", ["v", "v (2)"], ["1", "3"]),
        ("s,v\nA,5\nB,shut\nC,6\nD,7\nE,8\n", ["s", "v"], list("ABCDE")),
        ("s,v\nA,5\nB,6\nC,7\nD,8\nE,shut\n", ["s", "v"], list("ABCDE")),
        ('text,label\n"a, b\nc",x\nNA,y\ntotal,x\n', ["text", "label"], ["a, b\nc", "NA", "total"]),
        (
            "text,label\ngood,1\nbad,0\n# wow,1\ntotal,1\n",
            ["text", "label"],
            ["good", "bad", "# wow", "total"],
        ),
        (
            "s,year,v\nA,2020,1\nA,2021,2\nTotal,2020,5\nTotal,2021,6\n",
            ["s", "year", "v"],
            ["A", "A", "Total", "Total"],
        ),
        ("t,stars\na,5+\nb,1\nc,2\nd,5+\ne,3\n", ["t", "stars"], list("abcde")),
        ("text,stars\na,unrated\nb,1\nc,2\nd,3\n", ["text", "stars"], list("abcd")),
        ("stars,t\n1,a\nmany,b\n2,c\n3,d\nmany,e\n", ["stars", "t"], ["1", "many", "2", "3", "many"]),
        ("s,v\nA,1\nB,2\nC,4\nTotal,7\n", ["s", "v"], list("ABC")),
        ("good,x\nbad,y\nfine,x\n", ["column 1", "column 2"], ["good", "bad", "fine"]),
        ('text\tlabel\n"a\tx\nb"\ty\nc\tx\n', ["text", "label"], ['"a', 'b"', "c"]),
        ("d,v\n2021-01-01,1\n2021-01-02,\n", ["d", "v"], ["2021-01-01", "2021-01-02"]),
        ("year,v\n2019,1\n2020,2\n2021,\n2022,\n", ["year", "v"], ["2019", "2020", "2021", "2022"]),
        ("year,v\n2019,\n2020,2\n2021,3\n2022,4\n", ["year", "v"], ["2019", "2020", "2021", "2022"]),
    ],
)
def test_no_row_of_data_is_dropped(saved, text, names, first_column):
    got = open_table(saved(text))
    assert got.names == names
    assert got.text(names[0]) == first_column


@pytest.mark.parametrize(
    ("separator", "cells", "expected"),
    [
        (",", ["1,234.5", "12,34,567", "1e3"], [1234.5, 1234567, 1000]),
        (";", ["1.234,5", "1.234", "7"], [1234.5, 1234, 7]),
        (";", ["1\u202f234,5", "1'000", "0,125"], [1234.5, 1000, 0.125]),
        (",", ["(12)", "12-", "−12", "１２"], [-12, -12, -12, 12]),
        (",", ["$1,200", "-$5", "$950"], [1200, -5, 950]),
        (";", ["5,5 %", "7%"], [5.5, 7]),
        (",", ["1.234", "2.345"], [1.234, 2.345]),
        (",", ["1", "n/a", "", "#DIV/0!", "-", "2"], [1, np.nan, np.nan, np.nan, np.nan, 2]),
    ],
)
def test_numbers(saved, separator, cells, expected):
    text = f"k{separator}v\n" + "".join(f'{i}{separator}"{cell}"\n' for i, cell in enumerate(cells))
    np.testing.assert_array_equal(open_table(saved(text)).numbers("v"), expected)


def test_an_unclear_decimal_mark_is_settled_by_another_column_or_the_user(saved):
    assert open_table(saved("v;w\n1.234;0,5\n2.345;1\n")).numbers("v").tolist() == [1234, 2345]
    assert open_table(saved("k;v\na;1.234\n"), decimal=".").numbers("v").tolist() == [1.234]
    assert open_table(saved("k;v\na;1.234\n"), decimal=",").numbers("v").tolist() == [1234]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("k,v\n", "expected rows of data"),
        ("k;v\na;1.234\nb;2.345\n", "'1.234'.*--decimal"),
        ("k,v\n1,1\n2,about 5\n3,3\n4,4\n", "row 3, column 'v': expected a number, got 'about 5'"),
        ("k,v\n1,1\n2,inf\n3,3\n", "row 3.*'inf'"),
        ("k,v\n1,1\n2,1e999\n3,3\n", "row 3.*finite"),
        ("k,v\n1,118\n2,119¹\n3,120\n", "row 3.*'119¹'"),
        ("v\n118\n119\n10²\n", "row 4.*'10²'"),
        ('k,v\n"1,2",12.001\n"2,3",12.002\n', "'12.001'.*--decimal"),
        ("k;v\n01.2021;1.234\n02.2021;2.345\n", "'1.234'.*--decimal"),
        ("k,v\n1,$1\n2,€2\n", "one unit"),
        ("k,v\n1,1\n2,1,234\n3,3\n", "row 3: expected 2 cells"),
        ("k,v\n1,1,100\n2,1,234\n3,3,000\n", "row 2: expected 2 cells"),
        ("k,v\n" + "1,1\n" * 300 + "2,1,234\n" + "1,1\n" * 300, "row 302: expected 2 cells"),
        ('k,v\n1,1\n2,"2\n3,3\n', "row 3.*never closed"),
        ("k,v\n" + "1,1\n" * 300 + '2,"2\n' + "1,1\n" * 40_000, "row 302.*never closed"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_mistakes_are_named(saved, content, message):
    with pytest.raises(ValueError, match=message):
        open_table(saved(content)).numbers("v")


@pytest.mark.parametrize("others", [["192.168.100.101", "192.168.100.102"], ['"1,2"', '"1,2"'], ['"1,2"', '"1,2,3"']])
@pytest.mark.parametrize("separator", ",\t")
def test_addresses_and_lists_do_not_change_another_column(saved, others, separator):
    text = f"k{separator}v\n{others[0]}{separator}12.001\n{others[1]}{separator}12.002\n"
    assert open_table(saved(text)).numbers("v").tolist() == [12.001, 12.002]


def test_other_columns_are_searched_for_the_decimal_mark_once(saved, monkeypatch):
    searched = []
    monkeypatch.setattr("gatework.io.table.proven_mark", searched.append)
    got = open_table(saved(pd.DataFrame(np.full((3, 30), 20.123)).add_prefix("c").to_csv(index=False)))
    assert {got.numbers(name)[2] for name in got.names} == {20.123}
    assert len(searched) == 30


@pytest.mark.parametrize(
    ("header", "encoding"),
    [
        ("Année;Quantité", "cp1252"),
        ("Miesiąc;Sprzedaż", "cp1250"),
        ("Дата;Продажи", "cp1251"),
        ("日期;销量", "gb18030"),
        ("日付;売上", "cp932"),
        ("Дата;Größe", "utf-16"),
    ],
)
def test_excel_s_encodings_are_detected_and_reported(saved, header, encoding):
    got = open_table(saved((header + "\r\n" + "2021-01-01;1\r\n" * 99).encode(encoding)))
    assert got.names == header.split(";")
    assert got.notes == [f"read 'data.csv' in the encoding {encoding}; --encoding names another"]


def test_utf_8_is_recognised_however_late_it_shows(saved):
    got = open_table(saved("k,v\n" + "plain text,1\n" * 20_000 + "é,2\n"))
    assert (got.text("k")[-1], got.notes) == ("é", [])


def test_read_table_gives_each_column_its_type(saved):
    got = read_table(saved("Report\n\nday;id;n;price;note\n30.01.2021;007;1;1.234,5;a\n31.01.2021;008;2;n/a;b\n"))
    expected = {"id": ["007", "008"], "n": [1, 2], "price": [1234.5, np.nan], "note": ["a", "b"]}
    pd.testing.assert_frame_equal(got.drop(columns="day"), pd.DataFrame(expected))
    assert got["day"].tolist() == list(pd.date_range("2021-01-30", periods=2))
    assert got.attrs["notes"] == ["passed over row 1: 'Report'"]
    with pytest.warns(UserWarning, match="left 'v' as text.*--decimal"):
        assert read_table(saved("k;v\na;1.234\n"))["v"].tolist() == ["1.234"]


def test_json_lines(saved):
    text = '{"id": "007", "v": 1.234, "tags": ["é"]}\n\n{"v": null, "id": "a\u2028b"}\n{"v": 3, "id": 8}\n'
    got = open_table(saved(text, "a.jsonl"))
    assert (got.text("id"), got.text("tags")) == (["007", "a\u2028b", "8"], ['["é"]', "", ""])
    np.testing.assert_array_equal(got.numbers("v"), [1.234, np.nan, 3])
    with pytest.raises(ValueError, match="row 5: expected a JSON object"):
        open_table(saved(text + "[1]\n", "a.jsonl"))
    with pytest.raises(ValueError, match="line 5: expected an object on each line"):
        open_table(saved(text + "{v: 1}\n", "a.jsonl"))
    assert open_table(saved('[\n{"v": 1},\n{"v": 2}\n]', "a.json")).numbers("v").tolist() == [1, 2]


def test_a_spreadsheet_s_text_may_have_thousands_but_its_numbers_do_not(tmp_path):
    pd.DataFrame({"text": ["1.104", "1.163"], "number": [1.104, 1.163]}).to_excel(tmp_path / "a.xlsx", index=False)
    with pytest.raises(ValueError, match="--decimal"):
        open_table(tmp_path / "a.xlsx").numbers("text")
    assert read_table(tmp_path / "a.xlsx", decimal=",").to_dict("list") == {
        "text": [1104, 1163],
        "number": [1.104, 1.163],
    }


def test_older_and_open_spreadsheets(tmp_path):
    frame = pd.DataFrame({"date": pd.date_range("2021-01-01", periods=3), "v": [1.234, 2, 3], "n": [1, 2, 3]})
    frame.to_excel(tmp_path / "a.ods", index=False)
    book = xlwt.Workbook()
    sheet = book.add_sheet("one")
    for i, row in enumerate([frame.columns, *frame.itertuples(index=False)]):
        for j, cell in enumerate(row):
            sheet.write(i, j, cell, xlwt.easyxf(num_format_str="D-MMM-YY" if j == 0 else "General"))
    book.save(tmp_path / "a.xls")
    for name in ("a.ods", "a.xls"):
        pd.testing.assert_frame_equal(read_table(tmp_path / name), frame, check_dtype=False)


def test_encoding_and_labels(saved):
    got = open_table(saved("k,v\ncafé,1\n007,2\nNA,3\n".encode("utf-16")), encoding="utf-16")
    assert got.labels(got.find("K", "--series")).tolist() == ["café", "007", "NA"]
    with pytest.raises(ValueError, match="'k', 'v' in --target, got 'w'"):
        got.find("w", "--target")


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (";", ",")])
@pytest.mark.parametrize("last", ["", "a{0}n.a.\n"])
def test_a_long_file_gives_the_same_numbers(saved, separator, decimal, last):
    values = np.random.default_rng(0).normal(size=51_000)
    text = pd.DataFrame({"k": "a", "v": values}).to_csv(index=False, sep=separator, decimal=decimal)
    got = open_table(saved("Title\n" + text + last.format(separator)))
    np.testing.assert_array_equal(got.numbers("v"), [*values, np.nan] if last else values)


def test_a_long_file_keeps_the_spelling_of_ids(saved):
    got = open_table(saved("a,b\n" + "".join(f"{i},{i:06}\n" for i in range(51_000)) + "\n7,7\n"))
    assert (got.text("a")[12], got.text("b")[12]) == ("12", "000012")
    assert got.numbers("a").tolist() == [*range(51_000), 7]


def test_excel(tmp_path):
    frame = pd.DataFrame({"date": pd.date_range("2021-01-01", periods=3), "v": [1.234, None, 3]})
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"About": []}).to_excel(book, sheet_name="cover")
        frame.to_excel(book, sheet_name="one", startrow=2, startcol=1, index=False)
        book.sheets["one"]["A1"] = "A title"
        frame.assign(v=7).to_excel(book, sheet_name="two", index=False)
    got = open_table(tmp_path / "a.xlsx")
    assert got.names == ["date", "v"]
    assert got.holds_dates("date")
    np.testing.assert_array_equal(got.numbers("v"), frame["v"])
    assert "--sheet" in got.notes[0]
    assert "A title" in got.notes[1]
    assert open_table(tmp_path / "a.xlsx", sheet="two").numbers("v").tolist() == [7, 7, 7]


@pytest.mark.parametrize(("name", "extra"), [("a.xlsx", "excel"), ("a.parquet", "parquet")])
def test_binary_formats_explain_damage_and_missing_extras(saved, monkeypatch, name, extra):
    with pytest.raises(ValueError, match="cannot read"):
        open_table(saved(CLEAN, name))
    monkeypatch.setattr(extras, "find_spec", lambda module: None)
    with pytest.raises(ImportError, match=rf'pip install "\.\[{extra}\]"'):
        open_table(saved(CLEAN, name))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    values=st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=8),
    separator=st.sampled_from(",\t"),
)
def test_any_floats_written_by_pandas_come_back(saved, values, separator):
    text = pd.DataFrame({"v": values}).to_csv(sep=separator, index_label="row")
    assert open_table(saved(text)).numbers("v").tolist() == values
