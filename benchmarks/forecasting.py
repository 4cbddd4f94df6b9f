"""The forecaster's accuracy, coverage, time and memory with default settings, as a Markdown table.

    python -m benchmarks.forecasting DATA [m4 singles etth1 scale]

DATA holds airline-passengers.csv, monthly-sunspots.csv, daily-min-temperatures.csv, co2.csv, ETTh1.csv and
m4/Hourly-{train,test}.csv. Each data set runs in a new process with an empty cache, so times include compilation.
"""

import argparse
import copy
import resource
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

import gatework as gw
from benchmarks.cold import run_cold

SINGLES = {  # horizon, and the season of seasonal naive
    "airline-passengers": (12, 12),
    "monthly-sunspots": (12, 12),
    "daily-min-temperatures": (30, 365),
    "co2": (52, 52),
}


@dataclass
class Result:
    """Errors with the networks and without, whether each value lay in each interval, and the cost."""

    error: float
    error_without: float
    covered: np.ndarray  # (value, interval)
    seconds: float
    gigabytes: float = 0


def without_networks(forecaster):
    """The same fitted pipeline, with no correction."""
    plain = copy.copy(forecaster)
    plain.model_ = replace(forecaster.model_, trust=0)
    return plain


def covered(forecast, actual):
    inside = [(forecast[f"lo{n}"].to_numpy() <= actual) & (actual <= forecast[f"hi{n}"].to_numpy()) for n in (80, 95)]
    return np.column_stack(inside)[~np.isnan(actual)]


def mase_on_panel(train, test, season, seed):
    """Fit series with no dates, so that the seasons have to be found, and score the values that follow them."""
    forecaster = gw.Forecaster(test.shape[1], random_state=seed)
    began = perf_counter()
    forecast = forecaster.fit(train).predict()
    seconds = perf_counter() - began
    scales = np.array([abs(x[season:] - x[:-season]).mean() for x in train])[:, None]
    errors = [
        (abs(each["forecast"].to_numpy().reshape(test.shape) - test) / scales).mean()
        for each in (forecast, without_networks(forecaster).predict())
    ]
    return Result(*errors, covered(forecast, test.ravel()), seconds)


def m4(data, seed):
    train, test = (pd.read_csv(data / f"m4/Hourly-{part}.csv", index_col=0).to_numpy() for part in ("train", "test"))
    return mase_on_panel([row[~np.isnan(row)] for row in train], test, 24, seed)


def scale(data, seed):
    """10,000 series of 1,000 points: a level, a daily wave, a random walk and noise."""
    rng, phase = np.random.default_rng(0), np.arange(1024) * 2 * np.pi / 24
    series = [
        rng.uniform(50, 500)
        + rng.uniform(2, 20) * np.sin(phase + rng.uniform(0, 7))
        + rng.normal(0, 0.3, len(phase)).cumsum()
        + rng.normal(0, 1, len(phase))
        for _ in range(10_000)
    ]
    return mase_on_panel([x[:1000] for x in series], np.array([x[1000:] for x in series]), 24, seed)


def single(data, seed, name):
    """The last three windows, with a refit for each. The time is that of the slowest fit."""
    horizon, season = SINGLES[name]
    table = pd.read_csv(data / f"{name}.csv", dtype=str)
    series = pd.Series(table.iloc[:, 1].astype(float).to_numpy(), pd.to_datetime(table.iloc[:, 0]))
    errors, inside, seconds = np.zeros(3), [], 0.0
    for end in len(series) - horizon * np.arange(3, 0, -1):
        past, actual = series.iloc[:end], series.iloc[end : end + horizon].to_numpy()
        forecaster = gw.Forecaster(horizon, random_state=seed)
        began = perf_counter()
        forecast = forecaster.fit(past).predict()
        seconds = max(seconds, perf_counter() - began)
        naive = np.resize(past.interpolate().to_numpy()[-season:], horizon)
        guesses = forecast["forecast"], without_networks(forecaster).predict()["forecast"], naive
        errors += [np.nanmean(abs(np.asarray(guess) - actual)) for guess in guesses]
        inside.append(covered(forecast, actual))
    return Result(*errors[:2] / errors[2], np.concatenate(inside), seconds)


def etth1(data, seed):
    """One fit on the training rows, then a forecast from every test window. The time covers both."""
    table = pd.read_csv(data / "ETTh1.csv", index_col=0, parse_dates=True)
    table = (table - table.iloc[:8640].mean()) / table.iloc[:8640].std(ddof=0)
    ends, forecaster = range(11_520, 14_400 - 95), gw.Forecaster(96, random_state=seed)
    columns = table.to_numpy().T
    actual = np.ravel([x[end : end + 96] for x in columns for end in ends])

    def forecast(fitted):
        window = fitted.model_.shape.window
        return pd.concat([fitted.predict(np.transpose([x[end - window : end] for end in ends])) for x in columns])

    began = perf_counter()
    result = forecast(forecaster.fit(table.iloc[:8640]))
    seconds = perf_counter() - began
    errors = [((each["forecast"] - actual) ** 2).mean() for each in (result, forecast(without_networks(forecaster)))]
    return Result(*errors, covered(result, actual), seconds)


def with_peak_memory(benchmark, *args):
    result = benchmark(*args)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return replace(result, gigabytes=peak / 1e9)


def show(name, result, target):
    coverage = "{:.0%}, {:.0%}".format(*result.covered.mean(0))
    cost = f"{result.seconds:.1f} s | {result.gigabytes:.2f} GB"
    print(f"| {name} | {result.error:.3f} | {result.error_without:.3f} | {coverage} | {cost} | {target} |", flush=True)


def show_singles(data, seed):
    results = []
    for name in SINGLES:
        results.append(run_cold(with_peak_memory, single, data, seed, name))
        show(f"{name}, MAE over seasonal naive's", results[-1], "1; 3 s")
    errors = np.exp(np.log([[each.error, each.error_without] for each in results]).mean(0))
    costs = np.max([[each.seconds, each.gigabytes] for each in results], axis=0)
    pooled = Result(*errors, np.concatenate([each.covered for each in results]), *costs)
    show("those four: geometric mean, pooled coverage", pooled, "0.60; coverage within 5 points")


def main():
    panels = {
        "m4": (m4, "M4 Hourly, MASE", "0.80; 30 s"),
        "etth1": (etth1, "ETTh1, MSE", "0.37; 2 min"),
        "scale": (scale, "10,000 × 1,000 synthetic, MASE", "2 min; 2 GB"),
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["singles", *panels])
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if unknown := set(args.parts) - {"singles", *panels}:
        parser.error(f"no such part: {', '.join(unknown)}")
    print("| data and measure | error | without the networks | 80% and 95% coverage | time | memory | target |")
    print("| --- " * 7 + "|")
    for part in args.parts:
        if part == "singles":
            show_singles(args.data, args.seed)
        else:
            benchmark, name, target = panels[part]
            show(name, run_cold(with_peak_memory, benchmark, args.data, args.seed), target)


if __name__ == "__main__":
    main()
