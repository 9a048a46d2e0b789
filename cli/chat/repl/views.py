"""Prints a turn's message parts: rendered on a terminal, and as they come anywhere else."""

import sys
import termios
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.segment import Segment
from rich.spinner import Spinner
from rich.text import Text

from fleetlog.actors.operations.chat.parts import AnyPart, TextPart
from fleetlog.cli.chat.part_lines import format_part
from fleetlog.cli.markdown import render_markdown
from fleetlog.cli.output import escape_controls, note

_PREVIEWED = 8000  # characters of a block that is still being written


class PlainPrinter:
    """Prints a turn for a pipe: the answers go to stdout, and all else to stderr."""

    def __init__(self) -> None:
        self._is_mid_line = False

    def wait(self) -> None:
        pass

    def show(self, part: AnyPart) -> None:
        if not isinstance(part, TextPart):
            self.suspend()
            note(format_part(part).plain)
            return
        print(escape_controls(part.text), end="", flush=True)
        if part.text:
            self._is_mid_line = not part.text.endswith("\n")
        if part.ends:
            self.suspend()

    def suspend(self) -> None:
        if self._is_mid_line:
            print(flush=True)
        self._is_mid_line = False


class RichPrinter:
    """Draws a turn in a terminal, with a live preview of the text that is being written."""

    def __init__(self) -> None:
        self._console = Console(highlight=False)
        self._live = Live(self, console=self._console, transient=True, refresh_per_second=12)
        self._spinner = Spinner("dots", Text("Ctrl-C stops it", style="dim"), style="cyan")
        self._written: list[str] = []
        self._modes: list[Any] = []  # the terminal's modes, to be restored

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        """Render the end of the open block, and the spinner. What has scrolled away cannot be drawn again."""
        if text := "".join(self._written)[-_PREVIEWED:]:
            for line in console.render_lines(render_markdown(text), options, pad=False)[-max(console.height - 3, 1) :]:
                yield from (*line, Segment.line())
        yield self._spinner

    def wait(self) -> None:
        """Start the live preview, and turn echo off, since a typed new line would shift what is being redrawn."""
        if sys.stdin.isatty() and not self._modes:
            self._modes = termios.tcgetattr(sys.stdin)
            without_echo = [*self._modes[:3], self._modes[3] & ~termios.ECHO, *self._modes[4:]]
            termios.tcsetattr(sys.stdin, termios.TCSANOW, without_echo)
        self._live.start()

    def show(self, part: AnyPart) -> None:
        if not isinstance(part, TextPart):
            self._console.print(format_part(part, self._console.width))
        else:
            self._written.append(part.text)
            if part.ends:
                self._end_block()

    def _end_block(self) -> None:
        text = "".join(self._written)
        self._written = []
        if text.strip():
            self._live.refresh()
            self._console.print(render_markdown(text))

    def suspend(self) -> None:
        """Leave the cursor on a line of its own, and draw nothing until the next `wait`."""
        self._end_block()
        self._live.stop()
        if self._modes:
            termios.tcsetattr(sys.stdin, termios.TCSANOW, self._modes)
        self._modes = []


@contextmanager
def open_printer() -> Iterator[PlainPrinter | RichPrinter]:
    """Yield the printer that suits stdout, and restore the terminal afterwards."""
    printer = RichPrinter() if sys.stdout.isatty() else PlainPrinter()
    try:
        yield printer
    finally:
        printer.suspend()
