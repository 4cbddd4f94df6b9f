"""The recurrent networks, which learn what the blend of rules gets wrong."""

from math import ceil

import numpy as np

from gatework.backends.layout import Floats
from gatework.estimators.fitting import Fitting
from gatework.estimators.forecasting.blend import Loss, mean_loss
from gatework.estimators.forecasting.series import Values
from gatework.estimators.forecasting.windows import WindowShape
from gatework.estimators.sizing import work_per_step
from gatework.layers import Dense, Dropout, Last
from gatework.network import Network, Sequential
from gatework.training.optimizers import AdamW
from gatework.training.progress import progress_bar
from gatework.training.trainer import Trainer

FOLDS = 3
MOST_UPDATES = 3000  # for each network
MOST_WORK = 2.5e12  # operations, for each network


def frames_shape(shape: WindowShape) -> tuple[int, int]:
    """The steps and the features that the network reads."""
    return shape.frames, 2 * shape.frame + 1


def as_frames(x: Values, base: Values, scale: Values, shape: WindowShape) -> Floats:
    """Windows as the network reads them, free of their level and units.

    A frame holds its distance from the next cycle of the forecast `base`, its standardised values, and the share
    of it that lies before the series began.
    """
    length = shape.frames * shape.frame
    x = x[:, -length:]
    missing, centred = length - x.shape[1], x - x.mean(1, keepdims=True)
    # A horizon shorter than the cycle is made up with the cycle before.
    cycle = np.hstack([base, x[:, np.arange(min(shape.horizon - shape.lag, 0), 0).clip(-x.shape[1])]])
    distance = _divided(x - cycle[:, np.arange(-x.shape[1], 0) % shape.lag], scale)
    standard = _divided(centred, abs(centred).mean(1, keepdims=True))
    parts = np.pad([np.arcsinh(distance), standard], ((0, 0), (0, 0), (missing, 0))).clip(-10, 10)
    absent = (np.arange(length) < missing).reshape(-1, shape.frame).mean(1, keepdims=True, dtype=np.float32)
    return np.concatenate([*parts.reshape(2, len(x), -1, shape.frame), np.tile(absent, (len(x), 1, 1))], axis=2)


def _divided(x: Values, unit: Values) -> Floats:
    return (x / np.where(unit > 0, unit, np.inf)).astype(np.float32)


def cross_fit(
    x: Floats, residuals: Values, progress: Values, places: int, loss: Loss, fitting: Fitting
) -> tuple[list[Network], Values]:
    """Train networks that each miss a third of every series, and predict each residual with the one that missed it.

    `progress` says where in its series each residual lies. `places` counts the origins that x was drawn from.
    """
    size = 32 if places < 3000 else 64 if places < 50_000 else 128  # of the cell and of a batch
    head = Dense(residuals.shape[1], init={"W.y": 0})  # so that training starts from the blend
    fold, held_out = np.minimum(FOLDS * progress, FOLDS).astype(np.int8), np.zeros_like(residuals)
    networks: list[Network] = []
    with progress_bar(fitting.progress) as report:
        for k in range(FOLDS):
            if fitting.out_of_time:
                break
            net = Sequential(x.shape[2], [fitting.cell(size), Last(), Dropout(0.1), head], fitting.seed())
            networks.append(net)
            y = np.where(fold == k, np.nan, residuals).astype(np.float32)
            rows = np.flatnonzero(~np.isnan(y).all(1))
            if not len(rows):
                continue
            updates = min(max(60, 4 * places**0.5), MOST_UPDATES, MOST_WORK / (size * x.shape[1] * work_per_step(net)))
            epochs = max(1, round(updates / ceil(len(rows) / size)))
            Trainer(net, loss, AdamW(5e-3, weight_decay=0.05), fitting.seed(), clip=1.0).fit(
                x[rows],
                y[rows],
                epochs,
                size,
                schedule="one_cycle",
                max_seconds=fitting.seconds(0.9 / (FOLDS - k)),
                callbacks=[lambda history, k=k, n=epochs: report((k + len(history) / n) / FOLDS, lambda: "training")],
                progress=False,
            )
            rows = np.flatnonzero((fold == k).any(1))
            held_out[rows] += net(x[rows]) * (fold[rows] == k)
    return networks, held_out


def earned_trust(residuals: Values, predicted: Values, loss: Loss, evidence: float) -> float:
    """The share of the networks' correction to apply: what did best on held-out values, less if those are few."""
    seen = ~np.isnan(residuals)
    residuals, predicted = residuals[seen], predicted[seen]
    best = min(np.linspace(0, 1, 11), key=lambda share: mean_loss(residuals - share * predicted, loss))
    return float(best * evidence / (evidence + 10))
