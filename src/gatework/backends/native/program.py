"""A compiled graph, and the checks and memory around a call of it."""

import json
import struct
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatework.backends.layout import Floats, Layout
from gatework.backends.native import frame, scratch, target
from gatework.backends.native.cache import remembered
from gatework.backends.native.driver import print_program
from gatework.backends.native.jit import Code, assemble
from gatework.backends.native.plan import Plan
from gatework.backends.native.sharing import Batch, Needs, Sharing, share
from gatework.backends.native.threads import get_threads, new_board, pool
from gatework.graph import Axes, Graph, Shape
from gatework.graph.serial import from_json, to_json

Array = NDArray[Any]
Arrays = dict[str, Array]

LONG_WORK = 2**33  # multiply-adds for each thread; a longer job runs where Ctrl-C can stop it
WORDS_PER_HAND = 2**16

_FLOAT, _INTEGER = np.dtype(np.float32), np.dtype(np.int32)
_NO_CANCEL, _NO_BOARD = np.zeros(1, np.int64), new_board()


class Weights(NamedTuple):
    """The parameters' flat buffer, and its matrices as one program's kernels read them."""

    flat: Floats
    packed: Floats


@dataclass(slots=True)
class _Job:
    """What depends on a batch's sizes but not on its data."""

    sharing: Sharing
    arrays: list[tuple[str, Shape, np.dtype[Any]]]
    scratch_size: int
    is_long: bool
    hands: int
    helpers: int
    numbers: tuple[int, ...]


class Program:
    """Machine code for a graph, for any batch size and length. Many threads may call it at once."""

    def __init__(self, graph: Graph, needs: Needs, code: Code) -> None:
        self.parameters, self.totals = Layout(graph.parameters), frame.totals_layout(graph)
        self.inputs = frozenset(graph.inputs)
        self.types = frame.array_types(graph)
        self.dtypes = {name: _INTEGER if type.integer else _FLOAT for name, type in self.types.items()}
        self.packed_size = needs.packed_size
        self._needs, self._code = needs, code
        self._slots = struct.Struct(f"{frame.Frame.ARRAYS + len(self.types)}q")
        self._even_jobs: dict[tuple[int, int, int], _Job] = {}

    def pack(self, flat: Floats, reuse: Weights | None = None) -> Weights:
        """Prepare parameters for `run`. Do it again after they change, `reuse` the old ones' memory if free."""
        _check_flat("parameters", flat, self.parameters.size)
        size = self.packed_size
        weights = Weights(flat, reuse.packed if reuse and reuse.packed.size == size else scratch.allocate(size))
        hands = max(1, min(get_threads(), size // WORDS_PER_HAND))
        self._call("pack", hands - 1, lambda board: struct.pack("4q", id(flat), id(weights.packed), id(board), hands))
        return weights

    def run(self, weights: Weights, arrays: Arrays, batch: Batch, totals: Floats | None = None) -> Arrays:
        """Compute the outputs into `arrays`, which holds the inputs, and return it.

        An output that is there already is written in place. Outputs that are sums over the batch are added to
        `totals`, which has the layout `self.totals`.
        """
        job = self._job(batch)
        self._execute(weights, job, self._checked(weights, arrays, batch, job, totals), totals)
        return arrays

    def bind(self, weights: Weights, arrays: Arrays, batch: Batch) -> Callable[[], object]:
        """`run` on the same arrays again and again, with the checks done once. For one thread at a time."""
        job = self._job(batch)
        checked = self._checked(weights, arrays, batch, job, None)
        if job.helpers or job.is_long:
            return partial(self._execute, weights, job, checked, None)
        memory = scratch.allocate(job.scratch_size)
        call = partial(self._code.call, "run", self._frame(weights, job, checked, None, memory, _NO_CANCEL, _NO_BOARD))
        vars(call)["keeps_alive"] = weights, job, checked, memory
        return call

    def _execute(self, weights: Weights, job: _Job, arrays: list[Array], totals: Floats | None) -> None:
        memory = scratch.take(job.scratch_size)
        if job.is_long:
            cancel = _NO_CANCEL.copy()
            slots = partial(self._frame, weights, job, arrays, totals, memory, cancel)
            _interruptibly(partial(self._call, "run", job.helpers, slots), cancel)
        else:
            self._call("run", job.helpers, partial(self._frame, weights, job, arrays, totals, memory, _NO_CANCEL))
        scratch.give_back(memory)

    def _frame(
        self,
        weights: Weights,
        job: _Job,
        arrays: list[Array],
        totals: Floats | None,
        memory: Floats,
        cancel: Array,
        board: Array,
    ) -> bytes:
        """The slots that `Frame` lists."""
        packing = id(weights.flat), id(weights.packed), id(board), job.hands
        return self._slots.pack(*packing, id(totals), id(memory), id(cancel), *job.numbers, *map(id, arrays))

    def _call(self, name: str, helpers: int, slots: Callable[[Array], bytes]) -> None:
        if helpers:
            pool.call(self._code, name, slots, helpers)
        else:
            self._code.call(name, slots(_NO_BOARD))

    def _job(self, batch: Batch) -> _Job:
        key = batch.size, batch.steps, get_threads()
        even = batch.lengths is None and batch.only is None
        if even and (job := self._even_jobs.get(key)):
            return job
        sharing = share(batch, self._needs, key[2])
        leading = {axes: batch.shape(axes) for axes in Axes}
        hands = max(1, min(key[2], self._needs.summed_size * sharing.shares // WORDS_PER_HAND))
        job = _Job(
            sharing,
            [(name, leading[type.axes] + type.shape, self.dtypes[name]) for name, type in self.types.items()],
            sharing.shares * sharing.share_size,
            sharing.work >= sharing.shares * LONG_WORK,
            hands,
            max(sharing.shares, sharing.team, hands) - 1,
            (id(sharing.sequences), *sharing[1:6], batch.joined),
        )
        if even:
            if len(self._even_jobs) >= 16:
                self._even_jobs.clear()
            self._even_jobs[key] = job
        return job

    def _checked(self, weights: Weights, arrays: Arrays, batch: Batch, job: _Job, totals: Floats | None) -> list[Array]:
        """The last line of defence: generated code trusts what passes here."""
        if weights.flat.size < self.parameters.size or weights.packed.size != self.packed_size:
            raise ValueError("these weights were packed for another program")
        if self.totals.spans:
            _check_flat("totals", totals, self.totals.size)
        checked = []
        for name, shape, dtype in job.arrays:
            array = arrays.get(name)
            if array is None and name not in self.inputs:
                padded = batch.lengths is not None and not batch.joined
                array = arrays[name] = (np.zeros if padded else np.empty)(shape, dtype)
            elif not (
                isinstance(array, np.ndarray) and array.shape == shape and array.dtype == dtype and has_rows(array)
            ):
                raise ValueError(f"expected {name} to be {dtype} of shape {shape} with contiguous rows")
            checked.append(array)
        return checked


def has_rows(array: Array) -> bool:
    """Whether kernels can use an array of 32-bit numbers as it is: any strides will do, except on the last axis."""
    return array.flags.aligned and (array.strides[-1] == 4 or array.shape[-1] == 1 or not array.size)


def _check_flat(name: str, flat: Floats | None, size: int) -> None:
    if flat is None or flat.dtype != _FLOAT or flat.strides != (4,) or flat.size < size:
        raise ValueError(f"expected the {name} as one buffer of {size} float32 numbers")


def _interruptibly(work: Callable[[], None], cancel: Array) -> None:
    """Python handles signals only between its own instructions, so the main thread must stay out of the kernel."""
    from concurrent.futures import ThreadPoolExecutor, wait

    if threading.current_thread() is not threading.main_thread():
        return work()
    with ThreadPoolExecutor(1) as executor:
        try:
            job = executor.submit(work)
            while not job.done():  # a signal ends no wait on Windows, nor once Polars has installed its handler
                wait([job], timeout=0.1)
            job.result()
        finally:
            cancel[0] = 1


def compile(graph: Graph) -> Program:
    """The program for a graph, from this process's memory, from the disk cache, or from the compiler."""
    return _load(json.dumps(to_json(graph)), target.current)


@lru_cache(maxsize=64)
def _load(description: str, processor: target.Target) -> Program:
    graph = from_json(json.loads(description))

    def build() -> bytes:
        plan = Plan(graph, processor)
        needs = Needs(
            plan.size, plan.tape_width, plan.packed_size, len(plan.cleared), plan.least_chunk, plan.cost, plan.splits
        )
        return json.dumps(needs).encode() + b"\n" + assemble(print_program(plan))

    needs, _, object_file = remembered(f"{processor} {description}", build).partition(b"\n")
    return Program(graph, Needs(*json.loads(needs)), Code(object_file, "pack", "run"))
