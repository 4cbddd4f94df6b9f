"""A cached property that a forked child can use."""

import functools
from contextlib import nullcontext
from typing import TypeVar

T = TypeVar("T")


class cached_property(functools.cached_property[T]):
    """Python 3.11's holds one lock for all instances, which stays held in a child forked while a thread compiles."""

    def __set_name__(self, owner: type, name: str) -> None:
        super().__set_name__(owner, name)
        self.lock = nullcontext()
