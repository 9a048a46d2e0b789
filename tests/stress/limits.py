"""Each limit that the manual states, met by an input far over it: with a cap on memory, and on time."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.programs import program
from tests.support.terminal import FLEETLOG, NOWHERE

MEMORY_BYTES, SECONDS = 2**30, 10
HUGE = "truncate -s 8G"  # a file that takes no room, and that no process under the cap can hold
ENDLESS = "ln -sf /dev/zero"  # one whose size is given as 0
ROOT = '"$FLEETLOG_ROOT"'
SKILL, FLOW = ".agents/skills/x/SKILL.md", ".agents/workflows/x.yaml"


def times(count, text):
    return f"$(yes -- '{text}' | head -n {count} | tr -d '\\n')"


def files(path, command, cause):
    made = f'mkdir -p "$(dirname {path})"'
    return [(f"{made}; {way} {path}; fleetlog {command}", cause) for way in (HUGE, ENDLESS)]


COMMANDS = [
    (f"fleetlog agent create {times(100_000, 'a')} --command true", "40"),
    *(
        (f"yes | fleetlog {command}", "1 MiB")
        for command in ("send ada -", "chat ada -", "task add A --notes -", "queue add -", "notify ada -", "sql -")
    ),
    ("yes | fleetlog vault write --content -", "1 MiB"),
    ("yes | fleetlog audit redact --secret --yes", "1 MiB"),
    *files(f"{ROOT}/fleet.toml", "config", "1 MiB"),
    *files(f"{ROOT}/.env", "config", "1 MiB"),
    (f"echo a = {times(100_000, '[')} > {ROOT}/fleet.toml; fleetlog config", "too deeply"),
    (f"echo [{times(300_000, 'a.')}a] > {ROOT}/fleet.toml; fleetlog config", "too deeply"),
    (f"fleetlog config set agents.ada.fallback {times(100_000, '[')}", "fallback"),
    (f"fleetlog config set fleet.hops {times(100_000, '9')}", "hops"),
    (f"fleetlog config set fleet.drain {times(100_000, '9')}s", "duration"),
    (f"fleetlog config set {times(50_000, 'a.')}a 1", "setting"),
    (f"{HUGE} {ROOT}/vault/big.md; fleetlog vault read big.md", "1 MiB"),
    *files("SPEC.md", "plan --generate --spec SPEC.md", "SPEC.md"),
    ("yes -- '- x' | head -n 200000 > SPEC.md; fleetlog plan --generate", "20,000"),
    ("yes -- '- x' | head -n 19000 > SPEC.md; fleetlog plan --generate", "500"),
    (f"echo {times(400_000, '- ')} x > SPEC.md; fleetlog plan --generate", "too deep"),
    ("fleetlog farm Retry -n 1000000000", "16"),
    (f"fleetlog farm Retry --labels {times(50_000, 'a,')}a", "16"),
    *files(FLOW, "workflow files", "1 MiB")[:1],
    (
        f"mkdir -p .agents/workflows; (echo steps:; yes -- '- {{}}' | head -c 900K) > {FLOW}; fleetlog workflow files",
        "10,000",
    ),
    (f"mkdir -p .agents/workflows; echo steps: {times(500_000, '[')} > {FLOW}; fleetlog workflow files", "20 deep"),
    *files(SKILL, "skills list", "1 MiB")[:1],
    *files("verbs.yaml", "broker verbs.yaml --check", "verbs.yaml"),
    *files("persona.md", "fork r1 --persona persona.md", ""),
    (f"{HUGE} report.csv; fleetlog notify ada Done --file report.csv", "50 MB"),
    (f'fleetlog memory search "{times(20_000, "a OR ")}"', "100 words"),
    (f"fleetlog vault search {times(100_000, '(')}", "100 words"),
    ("fleetlog sql --timeout 1s 'select count(*) from range(1000000000000000)'", "ended after 1s"),
    (f"fleetlog sql 'select '{times(40_000, '(')}1{times(40_000, ')')}", ""),
    ("fleetlog sql 'select list(range) from range(10000000000)'", "emory"),
    (f"fleetlog task add A --due {times(100_000, '1')}", "not a time"),
    (f'fleetlog task add A --repeat "{times(50_000, "1,")}99 * * * *"', "bad minute"),
    (f"fleetlog task add A {times(5_000, '--file a ')}", "200"),
    (f"{HUGE} log.jsonl; fleetlog audit verify log.jsonl", "memory"),
    (f"{HUGE} fleet.zip; fleetlog restore fleet.zip --dir new", "backup"),
]


def capped():
    return (program("prlimit"), f"--data={MEMORY_BYTES}")


@pytest.mark.parametrize(("script", "cause"), COMMANDS, ids=[script[-70:] for script, _ in COMMANDS])
def test_a_command_refuses_at_once_and_briefly(fleetlog, script, cause):
    fleetlog.command_agent("ada", "true", thread_id=11)
    fleetlog.set("telegram.api_url", f"http://{NOWHERE}")
    fleetlog.set("telegram.group_chat_id", -100)
    (project := fleetlog.folder / "project").mkdir()
    start = "git init -q; git -c user.name=a -c user.email=a@example.com commit -qm Start --allow-empty"
    done = subprocess.run(
        [*capped(), "timeout", str(SECONDS), "bash", "-c", f"set -f; {start}; {script}"],
        env=fleetlog.env | {"PATH": os.pathsep.join((str(Path(FLEETLOG).parent), os.defpath))},
        cwd=project,
        capture_output=True,
        text=True,
    )
    told = done.stdout + done.stderr
    assert done.returncode != 124, "too slow"
    assert "Traceback" not in told, told[-400:]
    assert len(told) < 2500, told[:200]
    assert told.strip()
    assert cause in told
    assert done.returncode in (1, 2) or script.endswith(("list", "files")), told
