"""`vault`: facts, and the history of the vault's notes."""

from datetime import tzinfo
from typing import Annotated

import typer

from fleetlog.actors.operations.memory import knowledge, notes, vault_history
from fleetlog.actors.operations.memory.knowledge import FactDraft, KnowledgeHit
from fleetlog.actors.operations.scheduling import vault_upkeep
from fleetlog.cli.arguments import At, Format, Limit, comma_separated, text_or_stdin
from fleetlog.cli.context import as_caller, warn_of_secrets
from fleetlog.cli.output import escape_controls, indented, note, one_line, print_json, say, warn
from fleetlog.events.log.masking import MASK
from fleetlog.events.rules.parsing.times import format_local

app = typer.Typer()
commands = typer.Typer(help="Facts, procedures and notes.", no_args_is_help=True)
app.add_typer(commands, name="vault")

Agent = Annotated[str | None, typer.Option(help="This agent's, and the whole team's.")]
Category = Annotated[str | None, typer.Option(help="Such as preference, convention, decision or learning.")]
_DIFF_LINES = 12


@commands.command()
def write(
    content: Annotated[str, typer.Option(help="The fact, or - for standard input.")],
    title: Annotated[str | None, typer.Option(help="A short name for it.")] = None,
    agent: Annotated[str | None, typer.Option(help="Whose it is. The team's if left out.")] = None,
    category: Category = None,
    tags: Annotated[list[str] | None, typer.Option("--tags", "--tag", help="With commas between them.")] = None,
    supersedes: Annotated[str | None, typer.Option(metavar="ID", help="The fact that this corrects.")] = None,
) -> None:
    """Store a fact, and print its id. It is classified if it has no category."""
    fact = FactDraft(
        content=text_or_stdin(content),
        title=title,
        agent=agent,
        category=category,
        tags=comma_separated(tags),
        supersedes=supersedes,
    )
    with as_caller() as caller:
        say(knowledge.write_fact(caller, fact).fact)
        warn_of_secrets(caller, fact.content, title, agent=agent)


@commands.command(context_settings={"ignore_unknown_options": True})
def search(
    query: str,
    agent: Agent = None,
    category: Category = None,
    limit: Limit = 20,
    at: At = None,
    output: Format = "text",
) -> None:
    """Find facts, procedures and notes, the best match first."""
    with as_caller(at, despite_broken_settings=True) as caller:
        _show(
            knowledge.search_knowledge(caller, query, limit or 20, agent=agent, category=category), caller.zone, output
        )


@commands.command("list")
def list_(
    agent: Agent = None,
    category: Category = None,
    superseded: Annotated[bool, typer.Option("--all", help="Also those that no longer hold.")] = False,
    limit: Limit = None,
    at: At = None,
    output: Format = "text",
) -> None:
    """Show facts, the newest first."""
    with as_caller(at, despite_broken_settings=True) as caller:
        found = knowledge.search_knowledge(
            caller, None, limit or 10**9, ("fact",), agent, category, superseded=superseded
        )
        _show(found, caller.zone, output)


def _show(found: list[KnowledgeHit], zone: tzinfo, output: str) -> None:
    if output == "json":
        print_json(found)
        return
    for entry in found:
        facts = (
            entry.category or entry.kind,
            entry.agent,
            format_local(entry.time, zone),
            None if entry.current else "superseded",
        )
        title = entry.title if entry.kind == "fact" and not entry.content.startswith(entry.title or "") else ""
        heading = f"{typer.style(one_line(entry.id), fg='cyan')} {one_line(title or '')}".rstrip()
        say(f"{heading} {typer.style(', '.join(filter(None, facts)), dim=True)}\n  {one_line(entry.content, 400)}")
    if not found:
        note("Nothing matches.")


@commands.command()
def read(
    path: Annotated[str, typer.Argument(help="Such as Agents/ada/memory.md.")], at: At = None, output: Format = "text"
) -> None:
    """Print a note."""
    with as_caller(at, despite_broken_settings=True) as caller:
        found = notes.read_note(caller, path)
    if output == "json":
        print_json(found)
    else:
        say(escape_controls(found.content).removesuffix("\n"))


@commands.command()
def history(
    path: Annotated[str | None, typer.Argument(help="Such as Agents/ada/memory.md. All if left out.")] = None,
    limit: Limit = 20,
    output: Format = "text",
) -> None:
    """Show who changed what, in order. `outside` is an editor, a sync or a shell."""
    with as_caller(despite_broken_settings=True) as caller:
        changes = vault_history.history(caller, path, limit or 20)
        zone = caller.zone
    if output == "json":
        print_json(changes)
        return
    for change in changes:
        if change.run:
            how = f" in {change.run}"
        elif change.reverts:
            how = f", reverting {change.reverts}"
        else:
            how = ""
        seq = typer.style(str(change.seq), bold=True)
        say(f"{seq} {format_local(change.time, zone)} {one_line(change.path)} by {change.by}{how}")
        for line in change.diff[:_DIFF_LINES]:
            say(typer.style(indented(line[:200]), fg="green" if line.startswith("+") else "red"))
        if more := change.diff[_DIFF_LINES:]:
            say(f"  and {len(more)} more lines")
    if not changes:
        note("No change is recorded.")


@commands.command()
def revert(seq: Annotated[int, typer.Argument(min=1, max=2**62, help="From `vault history`.")]) -> None:
    """Undo one change to a note or one fact, and keep all that came after."""
    with as_caller() as caller:
        name, is_masked = vault_history.revert(caller, seq)
    say(f"Reverted change {seq} of {one_line(name)}.")
    if is_masked:
        warn(f"The log holds no secret, so the note now has {MASK} in place of one.")


@commands.command()
def consolidate(
    agent: Annotated[str, typer.Option()],
    repeat: Annotated[str, typer.Option(help='Such as "daily at 4am", or a cron line.')] = "0 4 * * *",
    off: Annotated[bool, typer.Option("--off", help="Remove the task.")] = False,
) -> None:
    """Give an agent a recurring task that turns its daily notes into memory, and print its id."""
    with as_caller() as caller:
        say(vault_upkeep.consolidate(caller, agent, None if off else repeat) or "It is off.")
