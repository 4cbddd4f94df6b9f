"""Losses that sum over every way of labelling a sequence. Each is a recurrence, and differentiated like any other."""

from math import isqrt

from gatework.graph import Axes, Node, Op, Type, ops
from gatework.graph.primitives import Delay

NEVER = -1e30  # the logarithm of zero, but finite, so that it has a gradient


def _positions(like: Node, size: int) -> Node:
    return Node(Op.IOTA, (), like.type.with_shape(size))


def _only_first(size: int) -> Node:
    """The logarithms of 1, 0, 0, ..."""
    position = Node(Op.IOTA, (), Type(Axes.SEQUENCE, (size,)))
    return position.map(Op.SELECT, NEVER, 0)


def _either(*terms: Node) -> Node:
    """The sum of probabilities, in logarithms."""
    largest = terms[0]
    for term in terms[1:]:
        largest = largest.map(Op.MAXIMUM, term)
    largest = largest.map(Op.STOP_GRADIENT)
    first, *others = ((term - largest).map(Op.EXP) for term in terms)
    return sum(others, first).map(Op.LOG) + largest


def ctc(logits: Node, labels: Node) -> tuple[Node, Node]:
    """For each sequence, -log p(labels) by connectionist temporal classification, and how many labels there are.

    Class 0 is the blank, and the labels are padded with NaN. Element i of the two states is the log-probability of
    having given i labels and then a blank, and of being within the label after those.
    """
    size, classes = labels.size, logits.size
    length = ops.reduce(Op.SUM, labels.map(Op.EQUAL, labels))
    repeats = labels.map(Op.EQUAL, ops.pad(ops.part(labels, 0, size - 1), 1, 0, 0))
    grid = labels.type.with_shape(size, classes)
    one_hot = ops.broadcast(_positions(labels, classes), grid).map(
        Op.EQUAL, ops.broadcast(ops.reshape(labels, (size, 1)), grid)
    )

    scores = (logits - ops.broadcast(ops.logsumexp(logits, [0]), logits.type)).map(Op.MAXIMUM, NEVER)
    emitted = ops.einsum([(ops.hold(one_hot), "lc"), (scores, "c")], "l")
    blank = ops.open_delay((size + 1,), initial=_only_first(size + 1))
    label = ops.open_delay((size,), initial=labels.constant(NEVER))
    earlier = ops.concat([ops.part(label, 0, 1).constant(NEVER), label])
    skipping = ops.hold(repeats).map(Op.SELECT, NEVER, ops.part(earlier, 0, size))
    ops.close(blank, _either(blank, earlier) + ops.broadcast(ops.part(scores, 0, 1), blank.type))
    ops.close(label, _either(label, ops.part(blank, 0, size), skipping) + emitted)

    ends = _either(ops.final(blank), ops.concat([length.constant(NEVER), ops.final(label)]))
    is_end = _positions(ends, size + 1).map(Op.EQUAL, ops.broadcast(length, ends.type))
    return -ops.reduce(Op.SUM, is_end.map(Op.SELECT, ends, 0)), length


def crf(potentials: Node, tag: Node) -> tuple[Node, Node]:
    """For each sequence, -log p(tags) in a linear-chain conditional random field, and how many tags there are.

    A step's potentials score each (previous tag, tag), and the first step's previous tag is 0. A tag that is NaN may be
    any. The forward algorithm runs over all paths, and over those that agree with the tags.
    """
    count = isqrt(potentials.size)
    pairs, known = ops.reshape(potentials, (count, count)), tag.map(Op.EQUAL, tag)
    positions = _positions(tag, count)
    differs = ops.broadcast(known, positions.type) - positions.map(Op.EQUAL, ops.broadcast(tag, positions.type))

    def growth(excluded: Node) -> Node:
        """The logarithm of what a step multiplies the total by. The state is kept normalised."""
        shares = ops.open_delay((count,), initial=_only_first(count))
        paths = pairs + ops.broadcast(ops.reshape(shares, (count, 1)), pairs.type)
        ends = excluded.map(Op.SELECT, NEVER, ops.flatten(ops.logsumexp(paths, [0])))
        total = ops.logsumexp(ends, [0])
        ops.close(shares, ends - ops.broadcast(total, ends.type))
        return total

    losses = growth(differs.constant(0)) - growth(differs)
    return ops.fold(lambda total: total + losses, (1,), Delay()), ops.fold(lambda total: total + known, (1,), Delay())
