"""`@cell`: a function of equations becomes a layer."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self, overload

from gatework.language.functions import concat
from gatework.language.initializers import Initializer
from gatework.language.model import Block, Scope, Signal, check_size
from gatework.language.roles import Biases, CellTrace, Gains, Input, State, Weights, t
from gatework.language.vec import Vec
from gatework.language.widths import Line, Width

ROLES = {role.__name__: role for role in (Input, State, Weights, Biases, Gains)}
COMMON_OPTIONS: dict[str, Any] = {"bias": True, "init": {}, "frozen": (), "returns": ()}


class Cell(Block):
    """Equations with a size and options. Calling it gives a copy with more of them set: `GRU(64, bias=False)`.

    Besides its own keyword-only arguments, and a width for each state by name, every cell takes:

    - `bias=False`, to make all its `Biases` zero and not parameters;
    - `init={"U.*": initializer}`, to start the parameters that match a pattern another way;
    - `frozen=["W.*"]`, to keep the parameters that match from being trained;
    - `returns="c"` or `returns=["h", "c"]`, to give those states at each step instead of its usual result.
    """

    def __init__(self, equations: Callable[..., Vec], init: Mapping[str, Initializer], frozen: Iterable[str]) -> None:
        self.equations, self._init, self._frozen = equations, init, _names(frozen)
        self.__name__, self.__doc__ = equations.__name__, equations.__doc__
        self.size: int | None = None
        self.options: dict[str, Any] = {}
        self._defined = Line()
        arguments = inspect.signature(equations).parameters.values()
        self._own_options = [argument.name for argument in arguments if argument.kind == argument.KEYWORD_ONLY]
        self._roles = {a.name: self._role(a) for a in arguments if a.kind != a.KEYWORD_ONLY}
        if list(self._roles.values()).count(Input) != 1:
            raise self._defined.error(f"expected {self.__name__} to have exactly one argument annotated as Input")

    def _role(self, argument: inspect.Parameter) -> type:
        annotation = argument.annotation
        role = ROLES.get(annotation.rpartition(".")[2]) if isinstance(annotation, str) else annotation
        if role not in ROLES.values():
            remedy = f"annotate it as one of {', '.join(ROLES)}, or make it an option by putting it after a *"
            raise self._defined.error(f"{self.__name__}'s argument {argument.name} has no role: {remedy}")
        return role  # type: ignore[return-value]

    @overload
    def __call__(self, size: int | None = None, /, **options: Any) -> Self: ...
    @overload
    def __call__(self, x: Vec | Input | State, /, *roles: object, **options: Any) -> Vec: ...
    def __call__(self, first: object = None, /, *roles: object, **options: Any) -> Self | Vec:
        """Set the size or options. Inside another cell, apply this one to a Vec.

        There, `GRU(32)(v)` has parameters and states of its own, and `GRU(v, h, W, U, b)` uses the ones given.
        `Gains` at the end of the arguments may be left out.
        """
        if isinstance(first, Vec | Input | State):
            return self(**options)._call_inside(first if isinstance(first, Vec) else first[t], roles)
        states = [name for name, role in self._roles.items() if role is State]
        known = [*self._own_options, *states, *COMMON_OPTIONS]
        if roles or not set(known).issuperset(options):
            given = ", ".join([*map(repr, roles), *(name for name in options if name not in known)])
            raise TypeError(f"expected {self.__name__}(size) with any of the keywords {', '.join(known)}, got {given}")
        for name in options.keys() & states:
            check_size(f"the width of {name}", options[name])
        configured = copy.copy(self)
        configured.size = self.size if first is None else check_size(f"{self.__name__}'s size", first)
        configured.options = self.options | options
        return configured

    def build(self, x: Signal, scope: Scope) -> Signal:
        """Trace the equations on a layer's input."""
        if self.size is None:
            raise ValueError(f"expected {self.__name__} to have a size, as in {self.__name__}(64)")
        trace = CellTrace(x.node.axes, scope)
        [y] = trace.lower([self._trace(trace.given(x.node), scope)])
        scope.require_matches([*self._option("init"), *_names(self._option("frozen"))], self.__name__)
        return Signal.of(y, scope.direction)

    def _option(self, name: str) -> Any:
        return COMMON_OPTIONS[name] if name in self._own_options else self.options.get(name, COMMON_OPTIONS[name])

    def _call_inside(self, x: Vec, roles: tuple[object, ...]) -> Vec:
        trace = x.trace
        if not isinstance(trace, CellTrace):
            raise Line().error("a cell can only be applied inside another cell")
        if roles:
            if unused := [name for name in self.options if name not in self._own_options]:
                remedy = "set it on the cell that they belong to"
                raise Line().error(f"{unused[0]}= cannot act on the states and parameters that are given: {remedy}")
            gains = [Gains(trace, name) for name, role in list(self._roles.items())[1 + len(roles) :] if role is Gains]
            return self._run([Input(trace, "x", x.width, x), *roles, *gains])
        trace.calls[self.__name__] += 1
        return self._trace(x, trace.scope.nested(f"{self.__name__}{trace.calls[self.__name__]}"))

    def _trace(self, x: Vec, scope: Scope) -> Vec:
        trace = x.trace
        assert isinstance(trace, CellTrace)
        outer, first_width = trace.scope, len(trace.widths.free)
        scope = scope.with_rules(self._option("init"), _names(self._option("frozen")))
        trace.scope = scope.with_rules(self._init, self._frozen)
        roles = {name: self._argument(trace, name, role, x) for name, role in self._roles.items()}
        states = {name: role for name, role in roles.items() if isinstance(role, State)}
        trace.states += states.values()
        result = self._run(roles.values())
        for name, state in states.items():
            if state.now is None:
                raise (state.first_read or self._defined).error(f"{name}[t] is never assigned: add {name}[t] = ...")
        if returned := _names(self._option("returns")):
            if not states.keys() >= set(returned):
                raise ValueError(f"expected returns= to name states among {', '.join(states)}, got {returned}")
            result = concat([states[name][t] for name in returned])
        if self.size:
            trace.widths.settle(trace.widths.free[first_width:], self.size)
        trace.scope = outer
        return result

    def _argument(self, trace: CellTrace, name: str, role: type, x: Vec) -> object:
        if role is Input:
            return Input(trace, name, x.width, x)
        if role is State:
            return State(trace, name, Width(self.options[name]) if name in self.options else trace.widths.new(), None)
        return Biases(trace, name, absent=not self._option("bias")) if role is Biases else role(trace, name)

    def _run(self, roles: Iterable[object]) -> Vec:
        options = {name: value for name, value in self.options.items() if name in self._own_options}
        result = self.equations(*roles, **options)
        if not isinstance(result, Vec):
            raise self._defined.error(
                f"expected {self.__name__} to return a Vec such as h[t], got {type(result).__name__}"
            )
        return result

    def __repr__(self) -> str:
        shown = {
            name: getattr(value, "__name__", repr(value)) for name, value in self.options.items() if name != "init"
        }
        arguments = [str(self.size)] * bool(self.size) + [f"{name}={value}" for name, value in shown.items()]
        return f"{self.__name__}({', '.join(arguments)})"

    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self))
        return duplicate

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it never changes

    def __reduce__(self) -> tuple[Any, ...]:
        return Cell, (self.equations, self._init, self._frozen), {"size": self.size, "options": self.options}


def _names(names: str | Iterable[str]) -> list[str]:
    if not isinstance(names, Iterable):
        raise TypeError(
            f"expected a name or a list of names, such as 'h' for returns= or '*' for frozen=, got {names!r}"
        )
    return [names] if isinstance(names, str) else list(names)


@overload
def cell(equations: Callable[..., Vec], /) -> Cell: ...
@overload
def cell(
    *, init: Mapping[str, Initializer] = ..., frozen: Iterable[str] = ...
) -> Callable[[Callable[..., Vec]], Cell]: ...
def cell(
    equations: Callable[..., Vec] | None = None,
    /,
    *,
    init: Mapping[str, Initializer] | None = None,
    frozen: Iterable[str] = (),
) -> Cell | Callable[[Callable[..., Vec]], Cell]:
    """Make a layer of a function whose arguments are annotated with their roles.

    >>> @cell
    ... def Leaky(x: Input, h: State, W: Weights, *, leak: float = 0.1) -> Vec:
    ...     h[t] = (1 - leak) * h[t - 1] + leak * tanh(W.h @ x[t])
    ...     return h[t]
    >>> layer = Leaky(64, leak=0.5)

    As `@cell(init={"b.f": 1}, frozen=["U.*"])` it also sets how parameters start, and which are not trained.
    """

    def decorate(equations: Callable[..., Vec]) -> Cell:
        equations.__qualname__ += ".equations"  # pickle finds a function by name, and the cell takes this one's
        return Cell(equations, init or {}, frozen)

    return decorate(equations) if equations else decorate
