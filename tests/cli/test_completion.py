import os
import subprocess
from pathlib import Path

import pytest

from tests.support.programs import program
from tests.support.terminal import FLEETLOG

# Each shell, with the script loaded, prints what it would offer after a line.
ASKING = {
    "bash": 'eval "$(fleetlog completion bash)"; read -ra COMP_WORDS <<<"$LINE"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1))'
    '; _fleetlog_completion fleetlog; echo "${COMPREPLY[@]}"',
    "zsh": 'compdef() {}; _arguments() { echo ${(M)${=1//[\\"()]/ }:#[[:alnum:]-]*} }'
    '; eval "$(fleetlog completion zsh)"'
    "; words=(${=LINE}); CURRENT=$#words; _fleetlog_completion",
    "fish": "fleetlog completion fish | source; complete --do-complete $LINE",
}


@pytest.mark.parametrize(
    ("shell", "line", "offered"),
    [
        ("bash", "fleetlog dashb", ["dashboard"]),
        ("bash", "fleetlog agent remove a", ["ada", "al"]),
        ("zsh", "fleetlog task claim T-1 --agent a", ["ada", "al"]),
        ("fish", "fleetlog task show T", ["T-1"]),
    ],
)
def test_a_shell_completes_commands_agents_and_tasks(fleetlog, shell, line, offered):
    for name in ("ada", "al", "bo"):
        fleetlog.command_agent(name, "true")
    fleetlog("task", "add", "$(false) A title")
    env = fleetlog.env | {"PATH": os.pathsep.join((str(Path(FLEETLOG).parent), os.defpath)), "LINE": line}
    done = subprocess.run([program(shell), "-c", ASKING[shell]], env=env, capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (offered, "")
