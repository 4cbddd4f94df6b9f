"""Losses as equations, and the graph that adds a loss and its gradients to a network's."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gatework import alignments
from gatework.graph import Axes, Graph, Node, Op, ops
from gatework.language.functions import minimum, softplus
from gatework.language.vec import Vec, apply
from gatework.passes.gradient import gradient

Loss = str | Callable[[Vec, Vec], Vec]


def _huber(y: Vec, target: Vec) -> Vec:
    error = abs(y - target)
    near = minimum(error, 1)
    return near * (error - 0.5 * near)


EQUATIONS: dict[str, Callable[[Vec, Vec], Vec]] = {
    "mse": lambda y, target: (y - target) ** 2,
    "mae": lambda y, target: abs(y - target),
    "huber": _huber,
    "binary_cross_entropy": lambda logit, target: softplus(logit) - logit * target,
}
CROSS_ENTROPY, CTC, CRF = "cross_entropy", "ctc", "crf"
NAMES = (*EQUATIONS, CROSS_ENTROPY, CTC, CRF)


def check_loss(loss: Loss) -> None:
    """Refuse what is neither a loss's name nor an equation."""
    if loss not in NAMES and not callable(loss):
        raise ValueError(f"expected a loss among {', '.join(NAMES)}, or a function of (y, target), got {loss!r}")


def row_axes(loss: Loss, output: Axes) -> tuple[Axes, Axes]:
    """What there is a target for, and what there is a weight for. CTC and a CRF judge whole sequences."""
    if loss not in (CTC, CRF):
        return output, output
    if output != Axes.STEP:
        raise ValueError(f'expected a network with an output at each step for the loss "{loss}", got one that pools')
    return Axes.SEQUENCE if loss == CTC else output, Axes.SEQUENCE


def _cross_entropy(logits: Node, label: Node) -> Node:
    shifted = ops.below_max(logits)
    is_label = Node(Op.IOTA, (), logits.type).map(Op.EQUAL, ops.broadcast(label, logits.type))
    return ops.reduce(Op.SUM, shifted.map(Op.EXP)).map(Op.LOG) - ops.reduce(Op.SUM, is_label.map(Op.SELECT, shifted, 0))


class Objective(NamedTuple):
    """Which loss is wanted of a network, on what data."""

    loss: Loss
    target_width: int

    def graph(self, network: Graph, wrt: Sequence[str] | None = None, inputs: Sequence[str] = ()) -> Graph:
        """The sums "loss" and "count", whose ratio is the mean loss, in place of the output "y".

        Each row is multiplied by the input "weight". With `wrt`, the sums follow a "gradient of parameter ..." for
        each parameter, in the parameters' own layout; it is zero for those not named. Each of `inputs` gets a
        "gradient of ..." too.
        """
        losses, present = self._losses(network.outputs["y"])
        weight = ops.broadcast(ops.data("weight", losses.axes, 1), losses.type)
        losses, present = losses * weight, present * weight

        outputs = {}
        if wrt is not None:
            stored = {node.attr: node for node in network.find(Op.PARAMETER)}
            nodes = {name: stored.get(name) or ops.parameter(name, shape) for name, shape in network.parameters.items()}
            sources = {f"gradient of parameter {name}": nodes[name] for name in wrt}
            sources |= {f"gradient of {name}": network.inputs[name] for name in inputs}
            outputs = {f"gradient of parameter {name}": ops.zeros(node.type) for name, node in nodes.items()}
            outputs |= zip(sources, gradient({losses: losses.constant(1)}, list(sources.values())), strict=True)
        others = {name: node for name, node in network.outputs.items() if name != "y"}
        return network.with_outputs({**outputs, "loss": ops.total(losses), "count": ops.total(present), **others})

    def _losses(self, y: Node) -> tuple[Node, Node]:
        """Each row's loss, and what it counts for in the mean."""
        target = ops.data("target", row_axes(self.loss, y.axes)[0], self.target_width)
        if self.loss == CRF:
            return alignments.crf(y, target)
        if self.loss == CTC:
            losses, length = alignments.ctc(y, target)
            return losses / length.map(Op.MAXIMUM, 1), length.constant(1)
        present = target.map(Op.EQUAL, target)  # NaN marks a missing target
        stand_in = present.map(Op.SELECT, target, 0.5)  # where a loss is likely to be finite
        if self.loss == CROSS_ENTROPY:
            losses = _cross_entropy(y, stand_in)
        else:
            [losses] = apply(EQUATIONS[self.loss] if isinstance(self.loss, str) else self.loss, y, stand_in)
        if losses.size != present.size:  # then a step counts only with all of its targets
            present = ops.broadcast(ops.reduce(Op.SUM, present).map(Op.EQUAL, present.size), losses.type)
        return present.map(Op.SELECT, losses, 0), present
