"""The `fleetlog` command. It loads only the file of the command that was asked for."""

import gc
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from fleetlog.cli import context
from fleetlog.cli.output import fail
from fleetlog.events.errors import Refused, did_you_mean
from fleetlog.events.release import RELEASE

# Each command, in the order of the help, with the file in cli/ whose `app` holds it.
COMMANDS = {
    "demo": "demo",
    "init": "init",
    "up": "fleet",
    "bot": "fleet",
    "down": "fleet",
    "status": "status",
    "doctor": "doctor",
    "agent": "agent",
    "config": "config",
    "chat": "chat",
    "web": "web",
    "dashboard": "dashboard.command",
    "shell": "sandbox",
    "send": "messages",
    "stop": "messages",
    "task": "task",
    "queue": "queue",
    "linear": "linear",
    "plan": "workflows.plan",
    "run": "workflows.run",
    "start": "workflows.run",
    "verify": "workflows.cycle",
    "uat": "workflows.cycle",
    "ship": "workflows.cycle",
    "drift": "workflows.drift",
    "farm": "workflows.farm",
    "workflow": "workflows.workflow",
    "heartbeat": "heartbeat",
    "schedule": "heartbeat",
    "pause": "heartbeat",
    "resume": "heartbeat",
    "notify": "notify",
    "approval": "approvals",
    "approve": "approvals",
    "deny": "approvals",
    "runs": "runs",
    "replay": "replay",
    "trace": "replay",
    "why": "why",
    "fork": "fork",
    "improve": "improve",
    "memory": "memory",
    "vault": "vault",
    "mcp": "mcp",
    "skills": "skills",
    "sidecars": "sidecars",
    "broker": "sidecars",
    "image": "sandbox",
    "migrate": "migrate",
    "budget": "budget",
    "log": "log",
    "sql": "sql",
    "audit": "audit",
    "backup": "backup",
    "restore": "backup",
    "held": "backup",
    "rebuild": "rebuild",
    "service": "service",
    "update": "update",
    "join": "join",
    "completion": "completion",
}


class _LazyGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            ctx.fail(f"No such command {cmd_name!r}.{did_you_mean(cmd_name, COMMANDS)}")
        return typer.main.get_group(import_module(f"fleetlog.cli.{COMMANDS[cmd_name]}").app).commands[cmd_name]


app = typer.Typer(cls=_LazyGroup, invoke_without_command=True, add_completion=False, pretty_exceptions_enable=False)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"fleetlog {RELEASE}")
        raise typer.Exit


@app.callback()
def fleetlog(
    ctx: typer.Context,
    root: Annotated[Path | None, typer.Option(metavar="DIR", help="The instance. Also FLEETLOG_ROOT.")] = None,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Run a team of AI agents on one append-only log. With no command, talk to one in the current folder."""
    context.chosen_root = root
    if not ctx.invoked_subcommand:
        from fleetlog.cli.chat import talk_here

        talk_here()


def main() -> None:
    sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    try:
        if "_FLEETLOG_COMPLETE" in os.environ:
            from fleetlog.cli.completion import answer

            answer(typer.main.get_command(app))
        app(prog_name="fleetlog")
    except Refused as refusal:
        fail(str(refusal))
    except BrokenPipeError:
        # The reader has all that it wants, as after `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        fail(f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}. Mend that, and try again.")
    except MemoryError:
        fail("There is not enough memory for that. Check that its input is what you meant, or free some.")
    finally:
        gc.freeze()  # or Python takes every loaded module apart as it exits, which is a fifth of a command's time
