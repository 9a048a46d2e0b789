"""A progress bar on stderr, which appears only once there is progress to tell of."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache


@contextmanager
def progress(title: str = "Updating the views") -> Iterator[Callable[[int, int], None]]:
    """Yield a callback that takes `done` and `total`, and draws the bar if stderr is a terminal."""
    with ExitStack() as stack:

        @cache
        def bar() -> Callable[[int, int], None]:
            from rich.console import Console
            from rich.progress import Progress

            shown = stack.enter_context(Progress(console=Console(stderr=True), transient=True, redirect_stdout=False))
            task = shown.add_task(title)
            return lambda done, total: shown.update(task, completed=done, total=total)

        yield lambda done, total: bar()(done, total) if sys.stderr.isatty() else None
