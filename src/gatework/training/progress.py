"""A progress bar on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter

REDRAW_SECONDS = 0.2

Report = Callable[[float, Callable[[], str]], None]


@contextmanager
def progress_bar(shown: bool) -> Iterator[Report]:
    """Gives a function of the share done, and of a way to get the text beside the bar."""
    if not shown:
        yield lambda done, text: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    # Rich's own thread for redrawing would take a core from the kernels.
    with Progress(*columns, console=Console(stderr=True), auto_refresh=False, redirect_stdout=False) as bar:
        task, due = bar.add_task("", total=1), 0.0

        def report(done: float, text: Callable[[], str]) -> None:
            nonlocal due
            if perf_counter() >= due or done >= 1:
                bar.update(task, completed=done, description=text(), refresh=True)
                due = perf_counter() + REDRAW_SECONDS

        yield report
