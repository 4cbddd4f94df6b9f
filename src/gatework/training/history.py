"""The record of a training run."""

from dataclasses import dataclass, field


@dataclass
class History:
    """What happened in each epoch. Every list has one entry for each."""

    loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)  # empty without validation data
    learning_rate: list[float] = field(default_factory=list)  # at the epoch's last update
    seconds: list[float] = field(default_factory=list)  # since training began
    gradient_norms: dict[str, list[float]] = field(default_factory=dict)  # means, before clipping
    skipped: list[int] = field(default_factory=list)  # updates dropped because the gradient was not finite
    best_epoch: int | None = None  # from zero; by validation loss if there is one
    stopped: str | None = None  # "epochs", "patience", "target_loss", "max_seconds" or "callback"

    def __len__(self) -> int:
        return len(self.loss)
