"""OpenCode's session, which lies in its database. It goes in with `import`, and comes out with `export`.

In the log, its first line describes the session, and each further one is a message.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from msgspec.structs import replace

from fleetlog.actors.agent.runners.cli_sessions import MOST_SESSION_BYTES, SessionRecorder
from fleetlog.actors.agent.runners.program import execute
from fleetlog.actors.agent.runners.protocol import CancelToken, RunRequest, RunResult, SessionUnusableError

_TIMEOUT = timedelta(minutes=1)
# It can exit before a pipe has taken all of a long output.
_EXPORT = 'f=$(mktemp) && opencode export --pure "$0" > "$f" && cat "$f"; rm -f "$f"'


def import_session(request: RunRequest, folder: Path, env: Mapping[str, str], cancel: CancelToken) -> None:
    """Put the saved session in OpenCode's database. Raises SessionUnusableError."""
    assert request.session
    info, *messages = map(json.loads, request.session.lines)
    # It hangs when it resumes a session of another folder.
    info["directory"] = str(request.workdir)
    (file := folder / "session.json").write_text(json.dumps({"info": info, "messages": messages}))
    ended = execute(request, cancel, ["opencode", "import", "--pure", str(file)], "", lambda _: None, env)
    if not isinstance(ended, RunResult) and not ended.succeeded:
        raise SessionUnusableError(f"opencode does not import it ({ended.stderr})")


def export_session(request: RunRequest, session: str, env: Mapping[str, str], recorder: SessionRecorder) -> None:
    """Save the messages that the run has added, even if it was stopped."""
    printed = bytearray()
    cancel = CancelToken()

    def keep(chunk: bytes) -> None:
        printed.extend(chunk)
        if len(printed) > 2 * MOST_SESSION_BYTES:
            cancel("crash", "The session is too large.")

    execute(
        replace(request, timeout=_TIMEOUT, silence=_TIMEOUT), cancel, ["/bin/sh", "-c", _EXPORT, session], "", keep, env
    )
    with suppress(ValueError, LookupError, TypeError):  # then the next run is told what was said outside its session
        exported = json.loads(printed)
        recorder.note_version(exported["info"]["version"])
        new = [exported["info"], *exported["messages"]][recorder.count :]
        recorder.add(session, [json.dumps(each, ensure_ascii=False).encode(errors="replace") for each in new])
