"""Turn sums of matrix products into single products, which accumulate in the same registers."""

from collections import defaultdict
from functools import reduce
from operator import add

from gatework.graph import Axes, Graph, Node, Op
from gatework.graph.signatures import terms
from gatework.graph.walk import postorder

# A product outside every loop runs best over many steps at once. But when its vector is this short, writing
# out the result and reading it back costs more than that gains.
LIGHT_WIDTH = 32


def is_light(product: Node) -> bool:
    """Whether a product with no recurrence should join the loop that uses it."""
    return sum(vector.size for _, vector in terms(product)) <= LIGHT_WIDTH


def merge_products(graph: Graph) -> Graph:
    """An equal graph, up to the order in which sums are added."""
    looped = {node for component in graph.components if len(component) > 1 for node in component}
    outputs = set(graph.outputs.values())
    copies: dict[Node, Node] = {}

    def only_added(node: Node) -> bool:
        return node not in outputs and [user.op for user in graph.users[node]] == ["add"]

    def rule(original: Node, node: Node) -> Node:
        if node.op == Op.ADD and node.axes != Axes.SHARED and not only_added(original):
            node = merged(original) or node
        copies[original] = node
        return node

    def merged(root: Node) -> Node | None:
        adds = postorder([root], lambda node: [a for a in node.args if a.op == Op.ADD and only_added(a)])
        addends = [arg for node in adds for arg in node.args if not (arg.op == Op.ADD and only_added(arg))]
        groups: dict[tuple[bool, bool], list[Node]] = defaultdict(list)
        others = []
        # What does not wait for the previous step is added first, which shortens the wait.
        for addend in sorted(addends, key=looped.__contains__):
            if addend.op == Op.PRODUCT and only_added(addend):
                in_loop = root in looped and (addend in looped or is_light(addend))
                groups[in_loop, addend.attr].extend(copies[addend].args)
            else:
                others.append(copies[addend])
        products = [Node(Op.PRODUCT, tuple(args), root.type, key[1]) for key, args in sorted(groups.items())]
        return reduce(add, others + products) if products else None

    return graph.rewrite(rule)
