"""The demo's agents. Each is a fixed script and not a model: it does its one job on cue, or says what it is."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path


def run(*argv: str) -> str:
    return subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False).stdout


def commit(message: str) -> str:
    agent = os.environ["FLEETLOG_AGENT"]
    author = ("-c", f"user.name={agent}", "-c", f"user.email={agent}@demo.invalid", "-c", "commit.gpgsign=false")
    run("git", "add", "--all")
    run("git", *author, "commit", "--no-verify", "--message", message)
    return run("git", "log", "-1", "--format=%h %s").strip()


def fix(prompt: str) -> None:
    source = Path("prices.py")
    if "/ 10)" in source.read_text():
        source.write_text(source.read_text().replace("/ 10)", "/ 100)"))
        print("Edited prices.py: the discount was divided by 10, not by 100.", flush=True)
        time.sleep(20)  # the moment at which the demo kills this agent
    elif "An earlier attempt at this was interrupted" in prompt:
        print("My prompt says that I was interrupted. The edit is there already, so I only commit it.")
    print(f"Last commit: {commit('OPS-42: take the discount as a percentage')}")


def test(_prompt: str) -> None:
    report = run(sys.executable, "-B", "-m", "unittest")
    failed = re.findall(r"^(?:FAIL|ERROR): (\w+)", report, re.MULTILINE)
    count = re.findall(r"^Ran (\d+)", report, re.MULTILINE)[0]
    print(f"Of {count} tests, {', '.join(failed)} fails." if failed else f"All {count} tests pass.")


def document(_prompt: str) -> None:
    if Path("CHANGELOG.md").exists():
        Path("README.md").write_text("# The shop\n\nPrices and discounts. See [what has changed](CHANGELOG.md).\n")
        commit("Add a README")
        print("README.md says what the shop is, and links to the changelog.")
    else:
        changes = run("git", "log", "--format=- %s (%an)", "--grep=^OPS-")
        Path("CHANGELOG.md").write_text(f"# Changes\n\n{changes}")
        commit("Update the changelog")
        print(f"CHANGELOG.md now lists:\n{changes}", end="")
    if task := os.environ.get("FLEETLOG_TASK"):
        print(f"\nTASK_DONE {task}")


# Each job, the words of a message that start it, and what it does. Any task starts it too.
JOBS = {
    "fix": (fix, "fix ops-42", 'fix the discount in prices.py when you say "Fix OPS-42"'),
    "test": (test, "run the tests", 'run the shop\'s tests when you say "Run the tests"'),
    "document": (document, None, "write the changelog, or else the README, when you give me a task"),
}


def answer(name: str, prompt: str) -> None:
    job, cue, ability = JOBS[name]
    message = prompt.rpartition("# The message to answer")[2]  # without the conversation so far
    if os.environ.get("FLEETLOG_TASK") or (cue and cue in message.lower()):
        job(prompt)
    else:
        print(f"I am one of the demo's scripts, with no model, so I cannot answer that. I only {ability}.")


if __name__ == "__main__":
    answer(sys.argv[1], sys.stdin.buffer.read().decode())
