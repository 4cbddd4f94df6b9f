import io
import re

import numpy as np
import pandas as pd
import pytest

from gatework.cli import main

MONTHS = pd.date_range("2018-01-01", periods=51, freq="MS")
UNITS = 1200.5 + 10 * np.arange(51) + 80 * (MONTHS.month == 2)
SALES = pd.DataFrame({"Month": MONTHS, "Units": UNITS})[:48]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SALES.to_csv("sales.csv", index=False)


@pytest.fixture
def run(capsys):
    """The table that a command prints, and its messages."""

    def run(command, status=0):
        code = main(command.split())
        out, err = capsys.readouterr()
        assert code == status, err
        return pd.read_csv(io.StringIO(out), dtype={"series": str}) if out else None, err

    return run


def test_the_forecast_is_dated_and_judged_against_seasonal_naive(run):
    table, messages = run("forecast sales.csv --horizon 3")
    assert list(table) == ["series", "time", "forecast", "lo80", "hi80", "lo95", "hi95"]
    assert table.time.tolist() == ["2022-01-01", "2022-02-01", "2022-03-01"]
    np.testing.assert_allclose(table.forecast, UNITS[48:])
    assert "time: 'Month'; target: 'Units'" in messages
    assert "on 9 held-out values the error was 100% lower than that of seasonal naive" in messages


def test_a_report_from_a_spreadsheet_gives_the_same_forecast(run, tmp_path):
    rows = [
        f"{units:,.1f}".translate(str.maketrans(",.", ".,")) + f";;{month:%d.%m.%Y}"
        for month, units in SALES.to_numpy()
    ]
    lines = ["Umsätze", "", "Units;;Datum", *rows[::-1], "99.999,0;;Summe"]
    (tmp_path / "report.csv").write_text("\r\n".join(lines), "utf-8-sig")
    SALES.to_excel("sales.xlsx", index=False)
    SALES.to_parquet("sales.parquet")
    for name in ("sales.xlsx", "sales.parquet", "report.csv"):
        table, messages = run(f"forecast {name}")
        pd.testing.assert_frame_equal(table, run("forecast sales.csv")[0])
    assert "passed over row 1: 'Umsätze'" in messages and "Summe" in messages


def test_a_saved_forecaster_continues_new_history(run):
    hours = pd.date_range("2021-01-01", periods=60, freq="h")
    table = pd.DataFrame({"day": hours.date, "clock": hours.time, "id": "007", "load": np.arange(60), "other": 1})
    table[:40].to_csv("old.csv", index=False)
    table.rename(columns=str.upper).to_csv("new.csv", index=False)
    run("forecast old.csv --horizon 1 --series id --target load --save model --output out.csv")
    assert pd.read_csv("out.csv").forecast.item() == pytest.approx(40)
    assert run("predict model new.csv")[0].iloc[0, :3].tolist() == ["007", "2021-01-03 12:00:00", pytest.approx(60)]


def test_a_saved_forecaster_can_be_told_what_to_forecast(run):
    run("forecast sales.csv --horizon 3 --save model")
    SALES.rename(columns={"Units": "sold"}).assign(price=7).to_csv("new.csv", index=False)
    assert "name it with --target" in run("predict model new.csv", 1)[1]
    np.testing.assert_allclose(run("predict model new.csv --target sold")[0].forecast, UNITS[48:], rtol=1e-6)
    assert "expected no --input" in run("predict model new.csv --input sold", 1)[1]


def test_known_columns_come_from_rows_with_no_target(run, rng):
    event = rng.choice(["", "fair"], 83, p=[0.7, 0.3])
    event[-3:] = "", "fair", ""
    units = np.where(np.arange(83) < 80, 10 + 5 * (event == "fair"), np.nan)
    pd.DataFrame({"day": pd.date_range("2021-01-01", periods=83), "event": event, "units": units}).to_csv("k.csv")
    assert run("forecast k.csv --known event --horizon 3 --save model")[0].forecast.tolist() == pytest.approx(
        [10, 15, 10]
    )
    assert "got none for 'units' at 2021-03-25" in run("forecast k.csv --known event --horizon 4", 1)[1]
    assert "trained on, but got no 'event'" in run("predict model sales.csv", 1)[1]


def test_the_horizon_is_the_rows_that_known_columns_fill(run):
    pd.DataFrame({"Month": MONTHS, "price": 3, "Units": SALES.Units}, range(51)).to_csv("k.csv", index=False)
    assert run("forecast k.csv --known price")[0].time.tolist() == list(MONTHS[48:].astype(str))


def test_a_log_with_two_keys_is_added_up_and_so_is_later_history(run):
    days = pd.date_range("2021-01-04", "2021-05-05").repeat(2)
    log = pd.concat(pd.DataFrame({"day": days, "shop": "Köln", "item": n, "units": n}) for n in (1, 2))
    log.to_csv("log.csv", index=False, encoding="utf-16")
    table, messages = run("forecast log.csv --series shop --series item --every week --horizon 1 --save model")
    expected = [["Köln | 1", "2021-05-03", pytest.approx(14)], ["Köln | 2", "2021-05-03", pytest.approx(28)]]
    assert table.iloc[:, :3].to_numpy().tolist() == expected
    assert "unfinished last week" in messages and "encoding utf-16" in messages
    assert run("predict model log.csv")[0].iloc[:, :3].to_numpy().tolist() == expected


@pytest.mark.parametrize("rows", [1, 2, 3, 5])
def test_very_short_files_are_forecast(run, rows):
    pd.DataFrame({"y": [7] * rows}).to_csv("short.csv", index=False)
    table, messages = run("forecast short.csv --horizon 2 --plot short.png")
    assert table.time.tolist() == [rows, rows + 1] and table.forecast.tolist() == [7, 7]
    assert ("too short" if rows < 3 else "was exact, and the model was too") in messages


def test_ids_that_look_alike_are_pointed_out(run):
    pd.concat([SALES.assign(shop=name) for name in ("North", "South", "NORTH.")]).to_csv("shops.csv", index=False)
    table, messages = run("forecast shops.csv --series shop --horizon 1")
    assert len(table) == 3 and "look alike: 'North', 'NORTH.'\n" in messages


def test_names_stay_text_in_the_plot_and_the_table(run, tmp_path):
    pd.concat([SALES.assign(shop=name) for name in (r"$\frac$", "=1+1", *"abcdefghijk")]).to_csv(
        "shops.csv", index=False
    )
    table, messages = run("forecast shops.csv --series shop --horizon 1 --plot shops.svg")
    assert table.series[1] == "'=1+1" and "the first 12 of 13 series" in messages
    assert r"$\frac$: Units" in (tmp_path / "shops.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("twice.csv", "duplicate timestamps: 2018-01-01, 2018-02-01, 2018-03-01 and 45 more.*--series"),
        ("sales.csv --output sales.csv", "would overwrite an input"),
        ("sales.csv --output x --save x", "different files"),
        ("sales.csv --plot picture.txt", "expected --plot to end in"),
        ("sales.csv --target price", "expected one of the columns 'Month', 'Units' in --target"),
        ("sales.csv --cell transformer", "expected cell .* got 'transformer'"),
        ("sales.csv --max-seconds -4", "above 0, got -4"),
    ],
)
def test_mistakes_are_named(run, arguments, message):
    pd.concat([SALES, SALES.assign(Units=1)]).to_csv("twice.csv", index=False)
    table, messages = run(f"forecast {arguments}", 1)
    assert table is None and re.search(message, messages.splitlines()[-1])


def test_the_demo_beats_seasonal_naive_on_the_weeks_that_it_hid(run, tmp_path):
    table, messages = run("demo --plot demo.png")
    assert table.iloc[-1, :2].tolist() == ["2001-12-29", 371.5]
    assert abs(table.forecast - table.actual).mean() < abs(table.seasonal_naive - table.actual).mean() / 2
    assert "Keeling" in messages and (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")


def test_quantiles_parts_and_accuracy_on_request(run, tmp_path):
    days, rng = pd.date_range("2024-01-01", periods=133), np.random.default_rng(0)
    fairs = days[[20, 61, 99, 129]]
    pd.DataFrame({"day": fairs, "name": "fair"}).to_csv("fairs.csv", index=False)
    units = {"big": 5000 + 900 * days.isin(fairs) + rng.normal(0, 50, 133), "rare": 3 * (rng.random(133) < 0.3)}
    units["big"][110] = 90_000
    pd.DataFrame(units, days).rename_axis("day")[:126].to_csv("shops.csv")
    command = "forecast shops.csv --target big --target rare --horizon 7 --holidays fairs.csv --quantiles 0.1,0.5"
    table, messages = run(f"{command} --explain parts.csv --accuracy errors.csv --save model")
    assert table["q0.1"].equals(table.lo80) and table["q0.5"][7:].eq(0).all() and table.forecast[7:].gt(0.5).all()
    assert table.forecast[:7].round(1).equals(table.forecast[:7])
    assert "not followed: 'big' 90,000 at 2024-04-20" in messages and "not the median: 'rare'" in messages
    parts, errors = pd.read_csv("parts.csv"), pd.read_csv("errors.csv")
    np.testing.assert_allclose(parts.loc[:, "trend":].sum(axis=1), table.forecast)
    assert parts.holidays[3] == pytest.approx(900, abs=150)
    assert errors[["series", "values"]].to_numpy().tolist() == [["big", 21], ["rare", 21]]
    assert errors.bias[0] == pytest.approx(-85_000 / 21, rel=0.02) and errors.mae[1] < 2
    pd.testing.assert_frame_equal(run("predict model shops.csv --quantiles 0.1,0.5")[0], table)
    run("forecast sales.csv --horizon 1 --quantiles 0.5 --explain parts.svg --plot plot.svg")
    assert "network" in (tmp_path / "parts.svg").read_text()


def test_bad_quantiles_and_holidays_are_named(run):
    assert "--quantiles above 0 and below 1" in run("forecast sales.csv --quantiles 10,90", 1)[1]
    assert "a code such as US" in run("forecast sales.csv --holidays Narnia", 1)[1]
    assert "would overwrite an input" in run("forecast sales.csv --explain sales.csv", 1)[1]
