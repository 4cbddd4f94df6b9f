"""The forecast itself: blend of rules + scale × (trust × the networks' correction + an interval's offset)."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from math import prod
from typing import Self

import numpy as np

from gatework.backends.layout import Floats
from gatework.estimators.fitting import Fitting
from gatework.estimators.forecasting.adjustment import Adjustment
from gatework.estimators.forecasting.blend import Loss, blended
from gatework.estimators.forecasting.calendar import Calendar
from gatework.estimators.forecasting.corrector import as_frames, cross_fit, earned_trust, frames_shape
from gatework.estimators.forecasting.intervals import band_offsets
from gatework.estimators.forecasting.seasons import filled, find_seasons
from gatework.estimators.forecasting.series import Series, Values
from gatework.estimators.forecasting.trials import choose_blend
from gatework.estimators.forecasting.windows import Origins, WindowShape
from gatework.network import Network
from gatework.storage import Tree

MOST_ORIGINS = 100_000
MOST_NUMBERS = 80_000_000  # in the networks' examples
FEWEST_ORIGINS = 30  # for a network
LARGEST_RESIDUAL = 100  # in units of the window's scale
WIDEST_LOG = 4  # an interval ends within about fifty times the forecast


@dataclass(frozen=True)
class ForecastModel:
    """All that is learned. A forecast is a function of this and of a series' last window."""

    shape: WindowShape
    adjustment: Adjustment
    weights: Values  # of the rules
    networks: list[Network]
    trust: float
    offsets: Values  # (band, step)
    signed: list[str]  # the series that have been negative

    @classmethod
    def fit(cls, panel: Sequence[Series], horizon: int, calendar: Calendar, fitting: Fitting) -> Self:
        """Learn to forecast `horizon` times, which holidays may spread over more steps of the calendar's grid."""
        raw = [s.values for s in panel]
        shape = WindowShape.choose(calendar.reach(horizon), find_seasons(raw, calendar.seasons), max(map(len, raw)))
        origins, places = Origins.sample(raw, shape, _most_origins(shape, fitting), fitting.rng)
        evidence = max(places, 1) / shape.horizon  # how many separate horizons the past holds
        # Absolute error aims at the median, which for an intermittent series is a useless zero.
        loss: Loss = "mse" if 2 * sum((x == 0).sum() for x in raw) > sum(map(len, raw)) else "mae"
        adjustment, weights = choose_blend(panel, origins, shape, loss, evidence)

        adjusted = [adjustment.apply(s) for s in panel]
        base, scale, frames = _read_windows(adjusted, origins, shape, weights)
        residuals = (origins.futures(adjusted, shape.horizon) - base) / np.where(scale > 0, scale, np.nan)
        residuals = residuals.clip(-LARGEST_RESIDUAL, LARGEST_RESIDUAL)
        networks: list[Network] = []
        trust = 0.0
        if len(origins) >= FEWEST_ORIGINS and (abs(residuals) > 1e-6).any():
            networks, held_out = cross_fit(frames, residuals, origins.progress(shape), places, loss, fitting)
            trust = earned_trust(residuals, held_out, loss, evidence)
            residuals -= trust * held_out
        signed = [s.name for s in panel if (s.values < 0).any()]
        return cls(shape, adjustment, weights, networks, trust, band_offsets(residuals, evidence), signed)

    def forecast(self, panel: Sequence[Series]) -> Values:
        """The bands after the end of each series, as (series, band, step)."""
        tails, signed = [s.tail(self.shape.window) for s in panel], set(self.signed)
        adjusted = [self.adjustment.apply(s) for s in tails]
        base, scale, frames = _read_windows(adjusted, Origins.at_ends(adjusted), self.shape, self.weights)
        if self.trust:
            base += scale * self.trust * np.mean([net(frames) for net in self.networks], axis=0)
        bands = np.empty((len(panel), *self.offsets.shape))
        for i, (whole, tail) in enumerate(zip(panel, tails, strict=True)):
            logs = self.adjustment.takes_log(tail)
            if len(tail.values) == 1:  # it shows no change, so suppose one of a tenth
                scale[i] = 0.1 if logs else 0.1 * abs(tail.values)
            spread = np.clip(scale[i] * self.offsets, -WIDEST_LOG, WIDEST_LOG) if logs else scale[i] * self.offsets
            floor = -np.inf if whole.name in signed or (whole.values < 0).any() else 0
            bands[i] = np.maximum(self.adjustment.undo(tail, base[i] + spread), floor)
        return bands

    def to_tree(self) -> Tree:
        """The model as JSON data and arrays."""
        networks = [net.to_tree() for net in self.networks]
        return vars(self) | {"shape": asdict(self.shape), "adjustment": vars(self.adjustment), "networks": networks}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        """The reverse of `to_tree`."""
        parts: Tree = {"shape": WindowShape(**tree["shape"]), "adjustment": Adjustment(**tree["adjustment"])}
        parts["networks"] = [Network.from_tree(net) for net in tree["networks"]]
        return cls(**tree | parts)


def _most_origins(shape: WindowShape, fitting: Fitting) -> int:
    """As many as fit into memory, and into a fifth of the time."""
    affordable = max(1000, fitting.work(0.2) / (2000 * (shape.window + 10 * shape.horizon)))
    return int(min(MOST_ORIGINS, MOST_NUMBERS / (prod(frames_shape(shape)) + 10 * shape.horizon), affordable))


def _read_windows(
    panel: Sequence[Values], origins: Origins, shape: WindowShape, weights: Values
) -> tuple[Values, Values, Floats]:
    """At each origin: the blend's forecast, the window's scale, and the network's input."""
    base, scale = np.empty((len(origins), shape.horizon)), np.empty((len(origins), 1))
    frames = np.empty((len(origins), *frames_shape(shape)), np.float32)
    for rows, x in origins.pasts([filled(x, shape.seasons) for x in panel], shape):
        base[rows], scale[rows] = blended(x, shape.horizon, shape.seasons, weights), shape.scale(x)
        frames[rows] = as_frames(x, base[rows], scale[rows], shape)
    return base, scale, frames
