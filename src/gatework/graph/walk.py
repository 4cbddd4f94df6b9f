"""Graph traversals. They use no recursion, so a graph may be of any depth."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def postorder(roots: Iterable[T], children: Callable[[T], Iterable[T]]) -> list[T]:
    """All that the roots reach, each after its children except where that would close a cycle."""
    order: list[T] = []
    seen: set[T] = set()
    path: list[T] = []
    pending = [iter(roots)]
    while pending:
        for item in pending[-1]:
            if item not in seen:
                seen.add(item)
                path.append(item)
                pending.append(iter(children(item)))
                break
        else:
            pending.pop()
            if path:
                order.append(path.pop())
    return order


def strong_components(items: list[T], children: Callable[[T], Iterable[T]]) -> list[list[T]]:
    """The groups whose members all reach each other, children first (Kosaraju's algorithm)."""
    parents = defaultdict(list)
    for item in items:
        for child in children(item):
            parents[child].append(item)
    components = []
    placed: set[T] = set()
    for item in reversed(postorder(items, children)):
        if item not in placed:
            components.append(postorder([item], lambda child: (p for p in parents[child] if p not in placed)))
            placed.update(components[-1])
    return components[::-1]
