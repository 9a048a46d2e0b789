"""The variables that a run inherits from the fleet's environment."""

import os
import re
import sysconfig
from collections.abc import Mapping

# What a program needs to start, reach the network and find its login. No credential is among them.
_INHERITED = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|LANG|LANGUAGE|LC_\w+|TZ|TMPDIR|XDG_(CONFIG|DATA|CACHE|STATE)_HOME"
    r"|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|(?i:(HTTPS?|NO)_PROXY)|CLAUDE_CONFIG_DIR|CODEX_HOME"
)
MOVE_A_HOME = (
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    *(f"XDG_{kind}_HOME" for kind in ("CONFIG", "DATA", "CACHE", "STATE")),
)


def inherited(environ: Mapping[str, str]) -> dict[str, str]:
    allowed = {name: value for name, value in environ.items() if _INHERITED.fullmatch(name)}
    # Last on the path, so that a run finds `fleetlog` however that was installed.
    return allowed | {"PATH": os.pathsep.join((allowed.get("PATH", os.defpath), sysconfig.get_path("scripts")))}
