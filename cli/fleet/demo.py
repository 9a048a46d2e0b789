"""`demo`: a real fleet of scripted agents, for a machine with no model account."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from fleetlog.actors.host.git import git
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.process_registry import read_registry
from fleetlog.actors.operations.caller import Caller, open_caller
from fleetlog.actors.operations.chat.messages import send_message
from fleetlog.actors.operations.fleet import lifecycle
from fleetlog.actors.operations.fleet.agents import create_agent
from fleetlog.actors.operations.fleet.creation import create_instance
from fleetlog.actors.operations.runs.composing import SendOptions
from fleetlog.actors.operations.watch import EventLogWatcher
from fleetlog.cli.output import escape_controls, say
from fleetlog.events.errors import Refused
from fleetlog.events.event import Record, agent_stream
from fleetlog.events.live import TextDelta
from fleetlog.events.log.protocol import read_string
from fleetlog.events.messages import MessageFailed, MessageReplied
from fleetlog.events.runs import RunFinished

app = typer.Typer()

_FILES = Path(__file__).with_name("demo_files")
_JOBS = {"ada": "fix", "bo": "test", "cy": "document"}


@app.command()
def demo(
    folder: Annotated[Path | None, typer.Option("--dir", help="A new folder. A temporary one if left out.")] = None,
) -> None:
    """Watch a fleet work through tasks, recover from a crash, and have its changes reviewed. Needs no account."""
    if folder and folder.exists() and any(folder.iterdir()):
        raise Refused(f"{folder} is not empty. Give --dir a new folder.")
    instance = Instance(folder or Path(tempfile.mkdtemp(prefix="fleetlog-demo-")))
    create_instance(instance)
    # The demo must clear up after `kill` as it does after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with open_caller(instance) as caller:
        say("This is a real fleet on Ray, with a real log and a real git repository.")
        say("Its agents are small scripts, not models, so it needs no account and costs nothing.")
        _create_agents(caller, _scratch_repository(instance))
        _heading("Starting the fleet")
        lifecycle.start_detached(caller)
        try:
            _run_tour(caller)
        finally:
            lifecycle.shut_down(caller)
    _heading("The fleet is down, and its instance is yours to explore")
    say("The change of T-2 still waits for you. To review it in the web app (in a checkout, with `uv run fleetlog`):")
    say(f"\n  export FLEETLOG_ROOT={shlex.quote(str(instance.root))}")
    say("  fleetlog up --detach")
    say("  fleetlog web      # prints a sign-in link")
    say("  fleetlog down     # when you have seen enough")
    say("  unset FLEETLOG_ROOT")


def _run_tour(caller: Caller) -> None:
    instance = caller.instance
    _run_command(instance, "status")
    _heading("bo finds a bug")
    _converse(caller, "bo", "Run the tests.")
    _heading("ada fixes it, and is killed half-way")
    run = _converse(caller, "ada", "Fix OPS-42: discounts are ten times too large.", kill=True)
    _heading("The others carry on")
    _converse(caller, "bo", "Run the tests again.")
    _heading("You leave two tasks for the night. Here the night takes a few seconds")
    for_cy = ("--agent", "cy", "--project", str(instance.root / "shop"))
    _run_command(instance, "task", "add", "Write the changelog.", *for_cy)
    _run_command(instance, "task", "add", "Write a README that links to it.", "--after", "T-1", *for_cy)
    _run_command(instance, "heartbeat", "--wait")
    _heading("In the morning, each change waits on a branch of its own")
    _run_command(instance, "review", "--list")
    _run_command(instance, "task", "diff", "T-1")
    _run_command(instance, "task", "accept", "T-1")
    _heading("Any line leads back to its run, its task and its review")
    _run_command(instance, "blame", f"{instance.root / 'shop/CHANGELOG.md'}:1")
    _heading("Everything that was said can be searched")
    _run_command(instance, "search", "OPS-42 discount*")
    _heading("The budget holds low-priority work to the week's pace. Scripts have no quota, so this reading is made up")
    reading = ("--backend", "claude", "--window", "seven_day", "--utilization", "46", "--resets-at", "84h")
    _run_command(instance, "budget", "record", *reading)
    say("  (The number that it printed is the reading's place in the event log.)")
    _run_command(instance, "budget", "status")
    _heading("Each run has a receipt, made from the log alone")
    _run_command(instance, "replay", run)
    _run_command(instance, "audit", "verify")


def _scratch_repository(instance: Instance) -> Path:
    shop = instance.root / "shop"
    shop.mkdir()
    for file in (_FILES / "shop").glob("*.txt"):
        shutil.copyfile(file, shop / file.stem)
    git(shop, "init", "--quiet", "--initial-branch=main")
    git(shop, "add", "--all")
    author = ("-c", "user.name=Fleetlog demo", "-c", "user.email=demo@demo.invalid", "-c", "commit.gpgsign=false")
    git(shop, *author, "commit", "--message", "Add the shop")
    return shop


def _create_agents(caller: Caller, shop: Path) -> None:
    script = shutil.copy(_FILES / "scripted_agent.py", caller.instance.root)
    for name, job in _JOBS.items():
        command = [os.path.realpath(sys.executable), str(script), job]
        create_agent(caller, name, {"runner": "command", "command": command, "workdir": shop.name, "sandbox": "none"})


def _converse(caller: Caller, agent: str, text: str, *, kill: bool = False) -> str:
    """Send a message, print what becomes of it, and return the run that answered.

    With `kill`, the agent's actor is killed as soon as it begins to answer.
    """
    _print_speech(f"you → {agent}", text)
    with EventLogWatcher(caller) as watch:
        for seen in watch.turn(agent, send_message(caller, SendOptions(agent=agent), text)):
            match seen.event if isinstance(seen, Record) else seen:
                case TextDelta(text=delta) if kill and (registry := read_registry(caller.instance)):
                    _print_speech(agent, delta)
                    pid = registry.pids[agent_stream(agent)]
                    os.kill(pid, signal.SIGKILL)
                    say(typer.style(f"  kill -9 {pid}   ({agent}'s Ray actor, in the middle of its run)", fg="red"))
                    kill = False
                case RunFinished(outcome="interrupted", run=run):
                    say(f"  A new actor read the log, closed {run} as interrupted, and takes the message up again.")
                case MessageReplied(text=reply, run=run):
                    _print_speech(agent, read_string(caller.log, reply))
                    return run
                case MessageFailed(reason=reason):
                    raise Refused(f"{agent} failed: {read_string(caller.log, reason)}")
    raise AssertionError("a turn ends with the event that closes its message")


def _print_speech(speaker: str, text: str) -> None:
    lines = escape_controls(text).strip().replace("\n", "\n" + " " * 13)
    say(f"  {typer.style(speaker.ljust(10), fg='cyan')} {lines}")


def _heading(title: str) -> None:
    say(typer.style(f"\n== {title}", bold=True))


def _run_command(instance: Instance, *arguments: str) -> None:
    say(typer.style(f"$ fleetlog {shlex.join(arguments)}", fg="green"))
    if subprocess.run([*instance.command, *arguments]).returncode:
        raise Refused(f"`fleetlog {arguments[0]}` failed. The instance is kept in {instance.root}.")
