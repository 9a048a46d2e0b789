"""A script that keeps an agent CLI alive while it renews its login. It outlives whatever started it.

A refresh token works once, so a CLI that is ended between the server's answer and its own save has lost the login.
The arguments are the lines to send, a lock that is there while the CLI renews, the seconds to keep it alive
after its answer, and the command. The answer is printed.
"""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

REQUEST_ID = "fleetlog-renewal"
TIMEOUT_S = 90


def _is_answer(line: bytes) -> bool:
    with suppress(ValueError, AttributeError):
        message = json.loads(line)
        return REQUEST_ID in (message.get("id"), message.get("response", {}).get("request_id"))
    return False


def _run_renewal(lines: str, lock: str, linger_s: float, argv: list[str]) -> None:
    """Start the CLI, send it the requests, and keep it alive until it has answered and released its lock."""
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as cli:
        assert cli.stdin and cli.stdout  # noqa: PT018
        cli.stdin.write(lines.encode())
        cli.stdin.flush()
        if answer := next(filter(_is_answer, cli.stdout), None):
            with suppress(OSError):  # whoever asked may be gone
                os.write(1, answer)
            while lock and Path(lock).exists():
                time.sleep(0.05)
            time.sleep(linger_s)
        cli.communicate()  # the end of its input makes it exit


def _end_group(*_: object) -> None:
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    if os.getpgrp() != os.getpid():
        sys.exit("This ends its own process group, so start it in a new one.")
    signal.signal(signal.SIGALRM, _end_group)
    signal.alarm(TIMEOUT_S)
    try:
        _run_renewal(sys.argv[1], sys.argv[2], float(sys.argv[3]), sys.argv[4:])
    finally:
        _end_group()
