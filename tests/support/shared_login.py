"""Sandboxed runs, each a process with an instance of its own, that share one login with the operator's bare CLI."""

import json
import subprocess
import sys
from pathlib import Path

from tests.support.servers.login_proxy import FILES
from tests.support.terminal import eventually

BARE = {"claude": ["claude", "-p", "Go."], "codex": ["codex", "exec", "--skip-git-repo-check", "Go."]}


def start_run(runner, folder, env):
    """A process that makes one run when its stdin is closed, and prints the reply or the error."""
    folder.mkdir()
    argv = [sys.executable, "-m", __name__, runner, str(folder)]
    process = subprocess.Popen(argv, cwd=Path(__file__).parents[2], stdin=-1, stdout=-1, text=True)
    process.stdin.write(f"{json.dumps(env)}\n")
    process.stdin.flush()
    return process


def race(runner, folder, env, proxy, bare_after_s=0.0):
    """Start three runs at one moment, and the bare CLI with them. Returns the four answers.

    A bare Codex takes no lock, and can fail if it starts while any other Codex renews. So it joins after the renewal.
    """
    runs = [start_run(runner, folder / f"run-{number}", env) for number in range(3)]
    for each in runs:
        each.stdout.readline()
    for each in runs:
        each.stdin.close()
    if runner == "codex":
        eventually(lambda: proxy.renewals and is_saved(proxy, runner, Path(env["HOME"])))
    bare = ["sh", "-c", f'sleep {bare_after_s}; exec "$@"', "sh", *BARE[runner]]
    done = subprocess.run(bare, cwd=folder, env=env, input="", capture_output=True, text=True, timeout=100)
    answers = []
    for each in runs:
        with each:
            answers.append(each.stdout.read().splitlines()[-1])
    return [*answers, done.stdout.strip() or done.stderr]


def is_saved(proxy, runner, home):
    """Whether the operator's file has the one refresh token that still works."""
    return proxy.refresh in (home / FILES[runner]).read_text()


if __name__ == "__main__":
    from tests.support.running import run

    variables = json.loads(sys.stdin.readline())
    print("Ready.", flush=True)
    sys.stdin.read()
    result, _ = run(sys.argv[1], Path(sys.argv[2]), own={"sandbox": "bwrap"}, env=variables)
    print(result.reply or result.error)
