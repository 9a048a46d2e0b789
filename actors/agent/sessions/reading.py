"""Reading a session back from the log, and deciding whether it is still whole."""

import json
from collections.abc import Iterator, Sequence

from fleetlog.actors.agent.runners.protocol import SavedSession, SessionUnusableError
from fleetlog.events.event import Event, run_stream
from fleetlog.events.log.codec import texts_of, with_texts
from fleetlog.events.log.masking import MASK
from fleetlog.events.log.protocol import ERASED, EventFilter, EventLog, scan
from fleetlog.events.rules.chat.sessions import progress_after
from fleetlog.events.runs import ModelAnswered, SessionProgress
from fleetlog.events.sessions import ModelPrompted, SessionLinesSaved

_SAVED = ("run.session_saved",)
_LOOP_STEPS = ("run.prompted", "run.steered", "run.answered", "run.tool_called", "run.tool_returned", "run.compacted")
_SIGNATURES = ("signature", "encrypted_content", "thoughtSignature", "reasoningEncryptedContent")
_ERASED = "a part of it was erased"
_MASKED = "a secret was masked in an id or a signed block of it"
_CUT = "a part of it is missing"


def _steps(log: EventLog, runs: Sequence[str], types: Sequence[str]) -> list[Event]:
    return [record.event for record in scan(log, EventFilter(streams=list(map(run_stream, runs)), types=types))]


def session_progress_of(log: EventLog, run: str) -> SessionProgress | None:
    """Return what a run that was cut off had added to its session."""
    return progress_after(None, _steps(log, [run], (*_SAVED, "run.prompted", "run.answered", "run.tool_returned")))


def read_cli_session(log: EventLog, runs: Sequence[str]) -> SavedSession:
    """Put a CLI's session together from the lines that its runs saved. Raises SessionUnusableError."""
    chunks = [step for step in _steps(log, runs, _SAVED) if isinstance(step, SessionLinesSaved)]
    chunks = chunks[max((number for number, chunk in enumerate(chunks) if not chunk.first), default=0) :]
    lines: list[bytes] = []
    for chunk, body in zip(chunks, log.bodies([chunk.lines for chunk in chunks]), strict=True):
        if body is None:
            raise SessionUnusableError(_ERASED)
        if chunk.first != len(lines) or not body.endswith(b"\n"):
            raise SessionUnusableError(_CUT)
        lines += body.split(b"\n")[:-1]
    if not chunks:
        raise SessionUnusableError(_CUT)
    for line in lines:
        try:
            parsed = json.loads(line)
        except (ValueError, RecursionError):
            raise SessionUnusableError(_MASKED if MASK.encode() in line else _CUT) from None
        if MASK.encode() in line and any(MASK in value for value in _fixed_values(parsed)):
            raise SessionUnusableError(_MASKED)
    return SavedSession(chunks[-1].session, chunks[-1].version, lines)


def _fixed_values(value: object) -> Iterator[str]:
    """Yield the strings that a provider or a CLI needs exactly as they were: ids, and all of a signed block."""
    if isinstance(value, list):
        for each in value:
            yield from _fixed_values(each)
    elif isinstance(value, dict):
        metadata = json.dumps(value.get("metadata", ""))  # where OpenCode has the signature of a part
        is_signed = any(value.get(name) or f'"{name}"' in metadata for name in _SIGNATURES)
        for name, inner in value.items():
            if is_signed or (isinstance(inner, str) and _is_an_id(name)):
                yield json.dumps(inner)
            elif name not in ("input", "arguments", "toolUseResult"):  # what a tool calls an id is only text
                yield from _fixed_values(inner)


def _is_an_id(name: str) -> bool:
    return name in ("id", "uuid") or name.endswith(("_id", "Id", "ID", "Uuid"))


def read_loop_session(log: EventLog, runs: Sequence[str]) -> tuple[Event, ...]:
    """Return the built-in loop's steps, with their texts in place. Raises SessionUnusableError."""
    found = _steps(log, runs, _LOOP_STEPS)
    if not (
        beginnings := [number for number, step in enumerate(found) if isinstance(step, ModelPrompted) and step.begins]
    ):
        raise SessionUnusableError(_CUT)
    steps = with_texts(log, found[beginnings[-1] :])
    if any(text.body == ERASED.encode() for text in texts_of(steps)):
        raise SessionUnusableError(_ERASED)
    for part in (part for step in steps if isinstance(step, ModelAnswered) for part in step.parts if part.echo):
        assert part.echo
        if MASK in part.echo.content or (part.kind == "thinking" and MASK in part.text.content):
            raise SessionUnusableError(_MASKED)
    return steps
