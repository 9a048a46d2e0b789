"""Git commands on single files, which read no settings and so run nothing that a repository names."""

import os
import subprocess
from collections.abc import Mapping

_TIMEOUT_S = 60


def plumbing(*arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
    """Run git with no config and no repository, and return its output. Raises ValueError if it fails."""
    isolated = {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1", "GIT_DIR": os.devnull}
    try:
        done = subprocess.run(
            ["git", *arguments],
            input=stdin,
            capture_output=True,
            env=isolated | {**(env or {})},
            cwd="/",
            timeout=_TIMEOUT_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ValueError(f"git cannot be run: {error}") from None
    if done.returncode:
        raise ValueError(" ".join(done.stderr.decode(errors="replace").split()))
    return done.stdout
