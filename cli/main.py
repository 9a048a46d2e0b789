"""The `fleetlog` command. It loads only the file of the command that was asked for."""

import gc
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from fleetlog.actors.host.supported_system import must_be_linux
from fleetlog.events.errors import Refused, did_you_mean
from fleetlog.events.release import RELEASE
from fleetlog.events.rules.fleet.predecessors import in_own_words

# Each command under its heading in the help, with the file in cli/ whose `app` holds it.
_SUBJECTS = {
    "Every day": {
        "status": "status.status",
        "chat": "chat.chat",
        "web": "access.web",
        "task": "tasks.task",
        "review": "changes.review",
        "budget": "budget.budget",
        "up": "fleet.lifecycle",
        "down": "fleet.lifecycle",
    },
    "Getting started": {
        "demo": "fleet.demo",
        "init": "fleet.init",
        "agent": "fleet.agent",
        "project": "changes.project",
        "config": "fleet.config",
        "doctor": "status.doctor",
    },
    "Talking and steering": {
        "send": "chat.messages",
        "stop": "chat.messages",
        "pause": "scheduling.heartbeat",
        "resume": "scheduling.heartbeat",
        "approval": "chat.approvals",
        "approve": "chat.approvals",
        "deny": "chat.approvals",
        "notify": "chat.notify",
        "dashboard": "chat.dashboard.command",
        "shell": "runs.sandbox",
        "pod": "chat.pod",
    },
    "Tasks and changes": {
        "queue": "tasks.queue",
        "schedule": "scheduling.heartbeat",
        "heartbeat": "scheduling.heartbeat",
        "linear": "issues.linear",
        "undo": "changes.undo",
        "blame": "changes.blame",
        "prune": "changes.prune",
    },
    "Plans and workflows": {
        "plan": "workflows.plan",
        "run": "workflows.run",
        "start": "workflows.run",
        "verify": "workflows.cycle",
        "uat": "workflows.cycle",
        "ship": "workflows.cycle",
        "drift": "workflows.drift",
        "farm": "workflows.farm",
        "workflow": "workflows.workflow",
    },
    "What happened": {
        "search": "memory.search",
        "runs": "runs.runs",
        "replay": "replay.replay",
        "trace": "replay.replay",
        "why": "replay.why",
        "transcripts": "transcripts.transcripts",
        "fork": "runs.fork",
        "improve": "runs.improve",
        "log": "replay.log",
        "sql": "replay.sql",
    },
    "Memory and tools": {
        "memory": "memory.memory",
        "vault": "memory.vault",
        "skills": "skills.skills",
        "mcp": "access.mcp",
        "sidecars": "runs.sidecars",
        "broker": "runs.sidecars",
        "image": "runs.sandbox",
        "migrate": "migrate.migrate",
    },
    "Keeping the instance": {
        "backup": "audit.backup",
        "backups": "audit.backup",
        "restore": "audit.backup",
        "held": "audit.backup",
        "audit": "audit.audit",
        "rebuild": "audit.rebuild",
        "service": "fleet.service",
        "update": "fleet.update",
        "uninstall": "fleet.uninstall",
        "join": "fleet.join",
        "bot": "fleet.lifecycle",
        "completion": "completion",
    },
}
COMMANDS = {name: (subject, file) for subject, files in _SUBJECTS.items() for name, file in files.items()}
_TAKE_A_VALUE = ("--root", "--project", "--model", "--prompt")


class _LazyGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse the arguments, of which the command may be a prompt, `help`, or a predecessor's word for one."""
        start = 0
        while start < len(args) and args[start].startswith("-"):
            start += 2 if args[start] in _TAKE_A_VALUE else 1
        options, words = args[:start], args[start:]
        if words[:1] == ["help"]:
            words = [*words[1:], "--help"]
        elif words and len(words[0].split()) > 1:  # a single word could be a command that is mistyped
            words = ["--prompt", *words]
        return super().parse_args(ctx, [*options, *in_own_words(words)])

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            hint = did_you_mean(cmd_name, COMMANDS) or ' To ask an agent, put your words in quotes: fleetlog "fix it"'
            ctx.fail(f"No such command {cmd_name!r}.{hint}")
        subject, file = COMMANDS[cmd_name]
        command: Any = typer.main.get_group(import_module(f"fleetlog.cli.{file}").app).commands[cmd_name]
        command.rich_help_panel = subject
        return command


app = typer.Typer(
    cls=_LazyGroup,
    invoke_without_command=True,
    add_completion=False,
    context_settings={"help_option_names": ["--help", "-h"]},
    pretty_exceptions_enable=False,
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"fleetlog {RELEASE}")
        raise typer.Exit


@app.callback()
def fleetlog(
    ctx: typer.Context,
    root: Annotated[Path | None, typer.Option(metavar="DIR", help="The instance. Also FLEETLOG_ROOT.")] = None,
    project: Annotated[
        Path | None, typer.Option(metavar="DIR", exists=True, file_okay=False, help="Act as if started in this folder.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="With no command: in place of the agent's own.")] = None,
    prompt: Annotated[str | None, typer.Option(hidden=True)] = None,
    version: Annotated[
        bool, typer.Option("--version", "-V", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Run a team of AI agents on one append-only log.

    With no command, talk to one in the current folder. With a sentence in quotes, ask it that.
    """
    from fleetlog.cli import context

    context.chosen_root = root
    if project:
        if root or os.environ.get("FLEETLOG_ROOT"):  # either may be relative
            context.chosen_root = context.instance().root
        os.chdir(project)
    if not ctx.invoked_subcommand:
        from fleetlog.cli.chat.chat import chat_in_current_folder

        chat_in_current_folder(prompt, model)
    elif model or prompt:
        ctx.fail("A prompt and --model go with no command. Put the whole prompt in quotes, or --model after `chat`.")


def main() -> None:
    gc.set_threshold(50_000)  # loading modules makes many objects and little garbage
    from fleetlog.cli.output import fail  # like all that loads the events, only once the threshold is raised

    sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    try:
        must_be_linux()
        if "_FLEETLOG_COMPLETE" in os.environ:
            from fleetlog.cli.completion import print_completions

            print_completions(typer.main.get_command(app))
        app(prog_name="fleetlog")
    except Refused as refusal:
        fail(str(refusal))
    except BrokenPipeError:
        # The reader has all that it wants, as after `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        filename = f": {error.filename}" if error.filename else ""
        fail(f"{error.strerror or error}{filename}. Fix that, and try again.")
    except MemoryError:
        fail("There is not enough memory for that. Check that its input is what you meant, or free some.")
    finally:
        gc.freeze()  # or Python takes every loaded module apart as it exits, which is a fifth of a command's time
