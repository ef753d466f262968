"""Progress of long work. The library is silent unless a ``progress`` block is open."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from sameid.core.errors import QUIET

if TYPE_CHECKING:
    from rich.progress import Progress

_display: ContextVar[Progress | None] = ContextVar("progress", default=None)


@contextmanager
def progress() -> Iterator[None]:
    """Show progress bars and remarks on standard error inside the block."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    display = Progress(
        *columns,
        TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    with display, _display.set(display):
        yield


def remark(message: str) -> None:
    """Tell a watching user of a choice that was made, or of a stage that has ended."""
    if (display := _display.get()) is not None and not QUIET.get():
        display.console.print(message)


@contextmanager
def stage(name: str, total: int) -> Iterator[Callable[[int], None]]:
    """A bar of ``total`` steps; the block gets the function that advances it."""
    display = None if QUIET.get() else _display.get()
    if display is None:
        yield lambda steps: None
        return
    task = display.add_task(name, total=total)
    try:
        yield lambda steps: display.advance(task, steps)
    finally:
        seconds = next(bar.elapsed for bar in display.tasks if bar.id == task) or 0
        display.remove_task(task)
    if seconds >= 1:
        remark(f"{name}: {seconds:.1f} s")
