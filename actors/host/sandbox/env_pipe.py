"""Passes variables through a FIFO, so that they are in no argument, no file and no container's configuration."""

import os
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread

_POLL_S = 0.01


@contextmanager
def env_fifo(variables: Mapping[str, str], scratch: Path) -> Iterator[tuple[Path, Callable[[], bool]]]:
    """Yield a FIFO that gives the variables to its first reader, and a function that says whether it has."""
    script = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items()) + "fed=1\n"
    is_over = Event()
    was_read = Event()

    def write() -> None:
        while not is_over.wait(_POLL_S):
            with suppress(OSError):  # there is no reader yet
                with os.fdopen(os.open(fifo, os.O_WRONLY | os.O_NONBLOCK), "wb") as pipe:
                    os.set_blocking(pipe.fileno(), True)
                    pipe.write(os.fsencode(script))
                was_read.set()
                return

    with TemporaryDirectory(dir=scratch) as folder:
        fifo = Path(folder, "env")
        os.mkfifo(fifo)
        fifo.chmod(0o644)  # for an image's own user; on the host, its folder keeps others out
        Thread(target=write, daemon=True).start()
        try:
            yield fifo, was_read.is_set
        finally:
            is_over.set()


def with_env_from_fifo(fifo: Path, argv: Sequence[str]) -> list[str]:
    """Return a command line that reads its variables from the FIFO and then runs `argv`."""
    return ["/bin/sh", "-c", f'. {shlex.quote(str(fifo))} && [ "$fed" ] && exec "$@"', "sh", *argv]
