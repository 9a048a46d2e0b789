"""Renews Claude Code's login from the phone. The code goes from memory to the CLI's stdin, and nowhere else."""

import re
import subprocess
from collections.abc import Mapping
from threading import Timer

from fleetlog.actors.operations.caller import Caller
from fleetlog.events.errors import Refused

_LINK_TIMEOUT_S = 30
_CODE_TIMEOUT_S = 600
_ANSWER_TIMEOUT_S = 45
_LINK = re.compile(r"https://[^\s\x00-\x1f]+")


class ClaudeLoginFlow:
    """A run of `claude auth login` that waits between giving its link and taking the code."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[str] | None = None

    def begin(self, caller: Caller, env: Mapping[str, str]) -> str:
        """Start a login, and return the address at which to sign in."""
        if self._child:
            self._child.kill()
        try:
            child = self._child = subprocess.Popen(
                ["claude", "auth", "login"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd=caller.instance.runtime,
                env={**env, "BROWSER": "true"},
                encoding="utf-8",
                errors="replace",
            )
        except OSError as error:
            raise Refused(f"Cannot start claude: {error.strerror}. Install it on the server.") from None
        link_timer = _kill_after(_LINK_TIMEOUT_S, child)
        for line in child.stdout or ():
            if link := _LINK.search(line):
                link_timer.cancel()
                _kill_after(_CODE_TIMEOUT_S, child)
                return link[0]
        raise Refused("claude gave no address to sign in at. Run `claude auth login` on the server.")

    def finish(self, code: str) -> None:
        """Pass the code to the login that waits for it."""
        child = self._child
        if not child or child.poll() is not None:
            raise Refused("No login waits for a code. Send /claudelogin first.")
        _kill_after(_ANSWER_TIMEOUT_S, child)
        child.communicate(f"{code}\n")  # what it prints may repeat the code
        if child.returncode:
            raise Refused("Claude did not accept that code. Send /claudelogin for a new link, and copy the whole code.")


def _kill_after(seconds: float, child: "subprocess.Popen[str]") -> Timer:
    timer = Timer(seconds, child.kill)
    timer.daemon = True
    timer.start()
    return timer
