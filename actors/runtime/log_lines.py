"""Log lines. Every process of the fleet sends its own to the supervisor, which masks and prints them."""

import json
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import structlog
from structlog.typing import EventDict

from fleetlog.actors.instance import secret_providers
from fleetlog.actors.instance.folder import Instance
from fleetlog.events.log.masking import SecretMasker

MAX_LINE_BYTES = 2**17
_COMMON: list[Any] = [
    structlog.contextvars.merge_contextvars,
    structlog.processors.add_log_level,
    structlog.processors.TimeStamper(fmt="iso"),
    structlog.processors.format_exc_info,
]


def lines_socket(instance: Instance) -> Path:
    return instance.runtime / "lines"


def send_lines(instance: Instance, **bound: object) -> None:
    """Have this process send its log lines to the supervisor, each with the fields in `bound`."""
    outlet = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    outlet.settimeout(0.2)

    def send(_logger: object, _method: str, line: EventDict) -> EventDict:
        with suppress(OSError):
            # Only this process knows the secrets that its providers revealed, so it masks those itself.
            masker = SecretMasker(secret_providers.revealed)
            datagram = masker.mask_bytes(json.dumps({**bound, **line}, default=str).encode())
            outlet.sendto(datagram, str(lines_socket(instance)))
        raise structlog.DropEvent

    structlog.configure(processors=[*_COMMON, send])


class DiagnosticLogPrinter:
    """The printer of masked log lines: readable ones on a terminal, and JSON anywhere else."""

    def __init__(self, masker: SecretMasker) -> None:
        self._masker = masker
        self._render: Any = (
            structlog.dev.ConsoleRenderer(pad_event_to=24, exception_formatter=structlog.dev.plain_traceback)
            if sys.stderr.isatty()
            else structlog.processors.JSONRenderer()
        )
        structlog.configure(processors=[*_COMMON, self._print_own_line])

    def _print_own_line(self, _logger: object, _method: str, line: EventDict) -> EventDict:
        self._print(dict(line))
        raise structlog.DropEvent

    def received(self, datagram: bytes) -> None:
        """Print a line that another process sent."""
        with suppress(ValueError):
            self._print(json.loads(datagram))

    def _print(self, line: dict[str, Any]) -> None:
        masked = {key: self._masker.mask(value) if isinstance(value, str) else value for key, value in line.items()}
        # A closed terminal or a full disk must not take the fleet down with it.
        with suppress(OSError):
            print(self._render(None, "", masked), file=sys.stderr, flush=True)
