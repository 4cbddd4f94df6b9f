"""The forecast itself: blend of rules + scale × (trust × the networks' correction + an interval's offset)."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from math import prod
from typing import Self

import numpy as np

from gatework.estimators.base import Fitting
from gatework.estimators.forecasting.adjustment import Adjustment
from gatework.estimators.forecasting.blend import blended, choose_weights, each_rule, loss
from gatework.estimators.forecasting.corrector import Frames, as_frames, cross_fit, earned_trust, frames_shape
from gatework.estimators.forecasting.intervals import band_offsets
from gatework.estimators.forecasting.seasons import filled, find_seasons
from gatework.estimators.forecasting.series import Series, Values
from gatework.estimators.forecasting.windows import Origins, Shape
from gatework.network import Network
from gatework.storage import Tree

MOST_ORIGINS = 100_000
MOST_NUMBERS = 80_000_000  # in the networks' examples
MOST_BLEND_ORIGINS = 10_000
BLEND_STEPS = 12  # at which rules are judged; neighbouring steps would tell little more
FEWEST_ORIGINS = 30  # for a network
LARGEST_RESIDUAL = 100  # in units of the window's scale
WIDEST_LOG = 4  # an interval ends within about fifty times the forecast


@dataclass(frozen=True)
class Model:
    """All that is learned. A forecast is a function of this and of a series' last window."""

    shape: Shape
    adjustment: Adjustment
    weights: Values  # of the rules
    networks: list[Network]
    trust: float
    offsets: Values  # (band, step)
    signed: list[str]  # the series that have been negative

    @classmethod
    def fit(cls, panel: Sequence[Series], horizon: int, candidates: Sequence[int], fitting: Fitting) -> Self:
        """Learn to forecast `horizon` steps. `candidates` are the seasons that the calendar suggests."""
        raw = [s.values for s in panel]
        shape = Shape.choose(horizon, find_seasons(raw, candidates), max(map(len, raw)))
        affordable = max(1000, fitting.work(0.2) / (2000 * (shape.window + 10 * horizon)))
        most = min(MOST_ORIGINS, MOST_NUMBERS / (prod(frames_shape(shape)) + 10 * horizon), affordable)
        origins, places = Origins.sample(raw, shape, int(most), fitting.rng)
        evidence = max(places, 1) / horizon  # how many separate horizons the past holds
        # Absolute error aims at the median, which for an intermittent series is a useless zero.
        power = 2 if 2 * sum((x == 0).sum() for x in raw) > sum(map(len, raw)) else 1

        few = origins.first(min(MOST_BLEND_ORIGINS, 15_000_000 // (shape.window + horizon)))
        trials = [_try_blend(panel, each, few, shape, power, evidence) for each in _adjustments(panel, shape)]
        _, adjustment, weights = min(trials, key=lambda trial: trial[0])

        adjusted = [adjustment.apply(s) for s in panel]
        base, scale, frames = _read_windows(adjusted, origins, shape, weights)
        residuals = (origins.futures(adjusted, horizon) - base) / np.where(scale > 0, scale, np.nan)
        residuals = residuals.clip(-LARGEST_RESIDUAL, LARGEST_RESIDUAL)
        networks: list[Network] = []
        trust = 0.0
        if len(origins) >= FEWEST_ORIGINS and (abs(residuals) > 1e-6).any():
            networks, held_out = cross_fit(frames, residuals, origins.progress(shape), places, power, fitting)
            trust = earned_trust(residuals, held_out, power, evidence)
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
        parts: Tree = {"shape": Shape(**tree["shape"]), "adjustment": Adjustment(**tree["adjustment"])}
        parts["networks"] = [Network.from_tree(net) for net in tree["networks"]]
        return cls(**tree | parts)


def _adjustments(panel: Sequence[Series], shape: Shape) -> list[Adjustment]:
    """Those worth trying, the plainest first."""
    covariates = panel[0].known.shape[1]
    logs = [False] if any((s.values <= 0).any() for s in panel) else [False, True]
    plain = [Adjustment.without_effects(log, covariates) for log in logs]
    return plain + [Adjustment.with_effects(log, panel, shape.lag) for log in logs if covariates]


def _try_blend(
    panel: Sequence[Series], adjustment: Adjustment, origins: Origins, shape: Shape, power: int, evidence: float
) -> tuple[float, Adjustment, Values]:
    """The best blend's loss after an adjustment, that adjustment, and the blend's weights."""
    raw, adjusted = [s.values for s in panel], [adjustment.apply(s) for s in panel]
    steps = np.unique(np.linspace(0, shape.horizon - 1, BLEND_STEPS).round().astype(np.int64))
    truth, wanted = (origins.futures(each, shape.horizon)[:, steps] for each in (raw, adjusted))
    units = np.full(len(panel), np.inf)
    for i in np.unique(origins.owner):  # a little of the range is added, since an exact cycle has no change
        x = filled(raw[i])
        units[i] = shape.scale(x[None]).item() + 1e-3 * np.ptp(x) or np.inf
    rules = len(each_rule(np.zeros((1, 1)), steps, shape.seasons))
    errors = [np.empty((rules, 0), np.float32)]  # a very short series has no origin, and all rules then tie
    for rows, x in origins.pasts([filled(x, shape.seasons) for x in adjusted], shape):
        error = each_rule(x, steps, shape.seasons) - wanted[rows]
        if adjustment.log:  # back to the series' own units, in which adjustments can be compared
            error = truth[rows] * np.expm1(np.minimum(error, 10))
        error /= units[origins.owner[rows], None]
        errors.append(error[:, ~np.isnan(truth[rows])].astype(np.float32))
    table = np.ascontiguousarray(np.hstack(errors))
    weights = choose_weights(table, power, evidence)
    # Slopes were fitted on these very values, and each flatters the loss a little (Akaike's final prediction error).
    optimism = 1 + 2 * adjustment.slopes_fitted / sum(map(len, raw))
    return loss(weights.astype(np.float32) @ table, power) * optimism, adjustment, weights


def _read_windows(
    panel: Sequence[Values], origins: Origins, shape: Shape, weights: Values
) -> tuple[Values, Values, Frames]:
    """At each origin: the blend's forecast, the window's scale, and the network's input."""
    base, scale = np.empty((len(origins), shape.horizon)), np.empty((len(origins), 1))
    frames = np.empty((len(origins), *frames_shape(shape)), np.float32)
    for rows, x in origins.pasts([filled(x, shape.seasons) for x in panel], shape):
        base[rows], scale[rows] = blended(x, shape.horizon, shape.seasons, weights), shape.scale(x)
        frames[rows] = as_frames(x, base[rows], scale[rows], shape)
    return base, scale, frames
