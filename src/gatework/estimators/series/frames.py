"""Series as the networks read them: scaled, with their changes, and cut into frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gatework.estimators.series.gaps import interpolated, mean_and_scale, without_padding
from gatework.network.data import Array

OUTLIER = 1e4  # standard deviations, beyond which a value is clipped


@dataclass(frozen=True)
class Scaling:
    """Turns a raw series into standardised channels, followed by their changes from step to step."""

    mean: Array
    scale: Array
    flagged: Array  # the channels that had gaps in training; each gets one more channel, which marks its gaps
    change_scale: Array

    @classmethod
    def fit(cls, series: Sequence[Array]) -> Self:
        """Measure some training series."""
        gaps = np.any([np.isnan(without_padding(each)).any(0) for each in series], axis=0)
        measured = *mean_and_scale(series), np.flatnonzero(gaps)
        changes = [np.hsplit(each, 2)[1] for each in cls(*measured, np.ones(1))(series)]
        return cls(*measured, mean_and_scale(changes)[1])

    def __call__(self, series: Sequence[Array]) -> list[Array]:
        return [self._scaled(without_padding(each)) for each in series]

    def _scaled(self, raw: Array) -> Array:
        standard = np.clip((raw - self.mean) / self.scale, -OUTLIER, OUTLIER)
        values = np.hstack([interpolated(standard), np.isnan(raw[:, self.flagged])])
        return np.hstack([values, np.diff(values, axis=0, prepend=values[:1])], dtype=np.float32)


class Frames:
    """Cuts scaled series into overlapping frames, so that a network reads a long series in few steps."""

    def __init__(self, series: Sequence[Array], stride: int, change_scale: Array) -> None:
        scale = np.concatenate([np.ones_like(change_scale), change_scale])
        self._joined, self._stride = np.concatenate(series) / scale.astype(np.float32), stride
        self._lengths = np.array([len(each) for each in series])
        self._starts = np.cumsum(self._lengths) - self._lengths
        self.width = 3 * stride * len(scale)

    def __call__(self, rows: Array, rng: np.random.Generator | None = None) -> list[Array]:
        """The frames of some series; with a generator, each is first shifted and stretched a little."""
        stride, lengths = self._stride, self._lengths[rows]
        stretch, shift = np.ones(len(rows)), np.zeros(len(rows))
        if rng and stride > 1:
            stretch, shift = rng.uniform(0.9, 1.1, len(rows)), stride * rng.uniform(-0.5, 0.5, len(rows))
        counts = np.ceil(lengths / (stride * stretch)).astype(np.int64)
        ends, owner = np.cumsum(counts), np.repeat(np.arange(len(rows)), counts)[:, None]
        frame = np.arange(ends[-1])[:, None] - (ends - counts)[owner]
        steps = (frame * stride + np.arange(-stride, 2 * stride)) * stretch[owner] + shift[owner]
        places = self._starts[rows][owner] + np.clip(steps.astype(np.int64), 0, lengths[owner] - 1)
        frames = self._joined.take(places, axis=0).reshape(-1, self.width)
        return [frames[end - count : end] for end, count in zip(ends.tolist(), counts.tolist(), strict=True)]
