"""An agent CLI that prints one JSON object a line, turned into a run's steps."""

import json
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from textwrap import shorten
from typing import Any

import structlog
from msgspec.structs import replace

from fleetlog.actors.agent.logins.mask import LoginTokenMasker
from fleetlog.actors.agent.logins.sharing import recover_login
from fleetlog.actors.agent.runners.cli_sessions import SessionRecorder
from fleetlog.actors.agent.runners.program import crash_result, execute
from fleetlog.actors.agent.runners.protocol import CancelToken, Report, RunRequest, RunResult, SessionUnusableError
from fleetlog.actors.host.child import ProcessExit, StdinWriter
from fleetlog.actors.host.sandbox.home.places import EnvOverridablePath
from fleetlog.events.budget import QuotaReadingRecorded, Window
from fleetlog.events.live import TextDelta
from fleetlog.events.runs import ModelTextWritten, ReplyNoticeAdded, ToolCalled, ToolReturned
from fleetlog.events.text import Text

Json = dict[str, Any]

MAX_LINE_BYTES = 32 * 2**20
_RETRIES_BEFORE_NOTICE = 2
_GRACE_S = 3  # for a CLI to exit by itself once it has given its result


class CliOutputParser:
    """The reader of a CLI's output, which reports its steps. Each CLI's subclass says what its lines mean."""

    backend: str
    login_file: EnvOverridablePath | None  # whose tokens are masked in what the CLI prints

    def __init__(self, request: RunRequest, report: Report, cancel: CancelToken) -> None:
        self.request = request
        self.cancel = cancel
        self.result: RunResult | None = None
        self.model: str | None = None
        self.meter = request.meter(report)
        self._report = report
        self._blocks = 0
        self._readings: dict[tuple[Window, str | None], QuotaReadingRecorded] = {}
        self._partial = bytearray()
        self._over_at: float | None = None
        self._mask = LoginTokenMasker(self.login_file.path(request.env)) if self.login_file else lambda text: text
        self.session = SessionRecorder(self.backend, request, report, self._mask)
        self.earlier_replies: list[str] = []  # final answers after which a steer made it go on
        self.is_session_suspect = False  # the CLI or the provider refused something that may be in the session
        self._has_answered = False
        self._retries = 0  # of a model request, since the last answer

    def handle_line(self, line: Json) -> None:
        """Handle one parsed line of the CLI's output."""
        raise NotImplementedError

    def conclude(self) -> None:
        """Complete the result, once the CLI has ended."""

    def poll(self) -> None:
        """Do what does not wait for a line, such as passing steers on. This is called many times a second."""

    def is_finished(self) -> bool:
        """Whether the CLI has nothing left to do but exit."""
        return self.result is not None

    def is_waiting(self) -> bool:
        """Whether the CLI has a reason to print nothing."""
        return False

    def follow(self, argv: Sequence[str], stdin: str | StdinWriter, env: Mapping[str, str] | None = None) -> RunResult:
        """Run the CLI, read its output to the end, and return the run's result. Raises SessionUnusableError."""

        def should_end() -> bool:
            self.poll()
            return self.is_over()

        ended = execute(self.request, self.cancel, argv, stdin, self.feed, env, should_end, self.is_waiting)
        self.feed(b"\n")
        self.conclude()
        # A result that was given stands, whatever became of the process after it.
        result = self.result or (ended if isinstance(ended, RunResult) else crash_result(argv[0], ended))
        error = " ".join(result.error.split())
        gave_up = not self.result and isinstance(ended, ProcessExit) and ended.code == 1
        is_suspect = result.outcome == "crash" and (self.is_session_suspect or gave_up)
        if self.request.session and is_suspect and not self._has_answered:
            raise SessionUnusableError(f"it was refused ({error.rstrip('.')})")
        said = "\n\n".join(filter(None, (*self.earlier_replies, result.reply)))
        result = replace(result, reply=said) if result.outcome == "ok" else replace(result, answered=said)
        return replace(result, usage=self.meter.usage, model=self.model, error=error)

    def feed(self, chunk: bytes) -> None:
        """Take a chunk of output, and handle each line that it completes."""
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            line = self._partial + end
            self._partial = bytearray()
            if line.lstrip().startswith(b"{"):
                self._take_line(line)
        if len(self._partial) > MAX_LINE_BYTES:
            self.cancel("crash", f"{self.backend} printed a line of more than 32 MiB.")
        else:
            self._partial += rest

    def _take_line(self, line: bytearray) -> None:
        try:
            self.handle_line(json.loads(self._mask(line.decode(errors="replace"))))
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            # A newer CLI may print shapes that this release does not know.
            structlog.get_logger().warning("passed over a line", runner=self.backend, problem=type(error).__name__)

    def is_over(self) -> bool:
        """Whether to end the CLI now. This is asked many times a second."""
        if not self.is_finished():
            self._over_at = None
            return False
        self._over_at = self._over_at or time.monotonic() + _GRACE_S
        return time.monotonic() > self._over_at

    def renew_refused_login(self) -> bool:
        """Have the login that a sandbox shares checked and renewed. True if the run now has a new token."""
        return self.request.sandbox is not None and recover_login(self.request.sandbox.home)

    def note_killed_commands(self, commands: Sequence[str]) -> None:
        """Add to the reply which commands were still running, and so ended with the run."""
        if commands and self.result and self.result.outcome == "ok":
            listed = "".join(f"\n- {shorten(command, 200, placeholder=' …')}" for command in commands)
            reply = f"{self.result.reply}\n\nStill running in the background, and ended with this run:{listed}"
            self.result = replace(self.result, reply=reply.lstrip())

    def report_retry(self, problem: str) -> None:
        """Say once that the CLI keeps repeating a request, which can take minutes and would look like a hang."""
        self._retries += 1
        if self._retries == _RETRIES_BEFORE_NOTICE:
            notice = f"{self.backend} gets no answer from its model ({shorten(problem, 200)}), and keeps trying."
            self._report(ReplyNoticeAdded(run=self.request.run, text=Text.of(notice)))

    def report_delta(self, text: str) -> None:
        self._report(TextDelta(self.request.run, self._blocks, text.encode(errors="replace").decode()))

    def report_text(self, text: str) -> None:
        if text.strip():
            self._blocks += 1
            self._has_answered, self._retries = True, 0
            self._report(ModelTextWritten(run=self.request.run, text=Text.of(text)))

    def report_call(self, call: str, name: str, arguments: object) -> None:
        self._has_answered, self._retries = True, 0
        written = Text.of(json.dumps(arguments, ensure_ascii=False))
        self._report(ToolCalled(run=self.request.run, call=str(call), name=str(name), arguments=written))

    def report_result(self, call: str, output: object, *, is_error: bool, seconds: float | None = None) -> None:
        self._report(
            ToolReturned(
                run=self.request.run, call=str(call), output=Text.of(_plain(output)), is_error=is_error, seconds=seconds
            )
        )

    def report_reading(self, reading: QuotaReadingRecorded) -> None:
        """Report a reading of a quota window, if it has changed."""
        if self._readings.get(key := (reading.window, reading.model)) != reading:
            self._readings[key] = reading
            self._report(reading)


def reading_of(
    backend: str, window: Window, percent: float, resets_at: float | None, model: str | None
) -> list[QuotaReadingRecorded]:
    """Return the reading that a CLI's figures make, or none if they are impossible."""
    used = round(float(percent), 6)
    reading = QuotaReadingRecorded(
        backend=backend, window=window, utilization=used, resets_at=from_epoch(resets_at), model=model
    )
    return [reading] if 0 <= used < float("inf") else []


def from_epoch(seconds: float | None) -> datetime | None:
    """Return the time of a Unix timestamp. Raises OverflowError, where `fromtimestamp` could raise OSError."""
    return datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds) if seconds else None


def _plain(output: object) -> str:
    """Return a tool's output as text. An image or the like is only named."""
    if isinstance(output, list):
        return "\n".join(block.get("text", f"[{block.get('type')}]") for block in output)
    return "" if output is None else str(output)
