"""The `search` command."""

import re
import sys
from datetime import tzinfo
from typing import Annotated, get_args

import typer

from fleetlog.actors.operations.memory.history_search import HistoryFilters, HistoryHit, search_history
from fleetlog.cli.arguments import Format, Limit, comma_separated
from fleetlog.cli.context import as_caller, project_to_look_in
from fleetlog.cli.output import escape_controls, note, one_line, one_of, print_json, say
from fleetlog.cli.progress import progress
from fleetlog.events.errors import Refused
from fleetlog.events.rules.parsing.times import format_local
from fleetlog.projections.documents import DocumentKind

app = typer.Typer()

QUERY_HELP = 'Words, "a phrase", prefix*, AND, OR, NOT and brackets.'
_KINDS: tuple[DocumentKind, ...] = get_args(DocumentKind)
_BEFORE = 80  # characters shown before the first match
_SNIPPET_CHARACTERS = 300


@app.command()
def search(
    words: Annotated[list[str], typer.Argument(metavar="QUERY", help=QUERY_HELP)],
    kind: Annotated[list[str] | None, typer.Option(help=f"Only these: {one_of(_KINDS)}.")] = None,
    agent: Annotated[str | None, typer.Option(help="Only this agent's. `me` or `me:codex` is you.")] = None,
    project: Annotated[str | None, typer.Option(metavar="DIR|NAME", help="Only the work in this project.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Such as 7d, monday or a date.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Only what is older than this.")] = None,
    limit: Limit = 20,
    output: Format = "text",
) -> None:
    """Find anything that was said or done: messages, tasks, replies, errors, commands, files, facts and notes."""
    with as_caller(despite_broken_settings=True) as caller, progress() as on_progress:
        zone = caller.zone
        start, stop = caller.past_period(since, until)
        if start and stop and start > stop:
            raise Refused(f"--since {since} is later than --until {until}, so nothing lies between. Swap them.")
        filters = HistoryFilters(
            kinds=tuple(map(_kind, comma_separated(kind))),
            agent=agent,
            project=project_to_look_in(caller, project) if project else None,
            since=start,
            until=stop,
        )
        found = search_history(caller, " ".join(words), filters, limit or 20, on_progress=on_progress)
    if output == "json":
        print_json(found.hits)
        return
    for hit in found.hits:
        say(f"{_heading(hit, zone)}\n  {snippet(hit.text, hit.highlights)}")
    if not found.hits:
        note("Nothing matches.")
    elif found.total > len(found.hits):
        note(f"These are the best {len(found.hits):,} of {found.total:,}. --limit shows more.")


def _kind(typed: str) -> DocumentKind:
    name = typed.lower()
    if known := next((each for each in _KINDS if name in (each, f"{each}s", f"{each[:-1]}ies")), None):
        return known
    raise Refused(f"There is no kind {typed[:40]!r}. Use {one_of(_KINDS)}.")


def _heading(hit: HistoryHit, zone: tzinfo) -> str:
    who = f"→ {hit.agent}" if hit.role == "user" else hit.agent
    about = one_line(" ".join(filter(None, (hit.kind, hit.subject, who))))
    return f"{typer.style(f'#{hit.seq} {format_local(hit.time, zone)}', dim=True)} {typer.style(about, fg='cyan')}"


def snippet(text: str, spans: list[tuple[int, int]]) -> str:
    """Return a text around its first match, on one line and with the matches marked."""
    at = max(spans[0][0] - _BEFORE, 0) if spans else 0
    stop = at + _SNIPPET_CHARACTERS
    parts = ["…" if at else ""]
    for start, end in (span for span in spans if span[0] < stop):
        found = escape_controls(text[start:end])
        parts += [
            escape_controls(text[at:start]),
            typer.style(found, "yellow") if sys.stdout.isatty() else f"**{found}**",
        ]
        at = end
    parts += [escape_controls(text[at:stop]), "…" if max(at, stop) < len(text) else ""]
    return re.sub(r"\s+", " ", "".join(parts)).strip()
