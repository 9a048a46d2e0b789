"""The slash commands about runs and what they spend: `/runs`, `/undo` and `/budget`."""

from hashlib import sha256

from fleetlog.actors.operations.changes.undoing import apply_undo, planning_undo, undone_runs, undos_in
from fleetlog.actors.operations.chat.cap_names import set_cap
from fleetlog.actors.operations.chat.reports import budget_report, run_line
from fleetlog.actors.operations.chat.slash_context import SlashCommandContext, SlashCommandReply
from fleetlog.actors.operations.runs.receipts import diff_of, receipt
from fleetlog.actors.operations.views import query_views
from fleetlog.events.errors import Refused
from fleetlog.events.rules.changes.undo_wording import with_staged_warning
from fleetlog.events.rules.chat.chat_wording import cap_raises_in
from fleetlog.events.text import first_few
from fleetlog.projections.runs import RunsQuery

_DIGEST_CHARACTERS = 12
_LISTED = 15
_SEARCHED_FOR_EDITS = 50


def runs_command(screen: SlashCommandContext, argument: str) -> str:
    caller = screen.caller
    agent = caller.current_or_removed_agent(argument.removeprefix("@")) if argument else None
    if not (runs := query_views(caller, RunsQuery(limit=_LISTED, agent=agent))):
        return f"{agent} has not run yet." if agent else "Nothing has run yet."
    heading = f"The latest runs of {agent or 'all agents'}:"
    return "\n".join([heading, *(run_line(caller, run) for run in runs), "", "/why RUN tells what led to one."])


def undo_command(screen: SlashCommandContext, argument: str) -> str | SlashCommandReply:
    """Show what an undo would change or, after a `yes`, change it. A button adds the shown diff's digest."""
    caller = screen.caller
    match argument.lower().split():
        case []:
            run, is_confirmed, seen = _last_run_with_edits(screen), False, None
        case [run] | [run, "yes"] as words:
            is_confirmed, seen = len(words) == 2, None
        case [run, "yes", seen] if len(seen) == _DIGEST_CHARACTERS:
            is_confirmed = True
        case _:
            raise Refused("Write /undo for this conversation's last edits, or name a run, as in /undo r42.")
    with planning_undo(caller, run) as planned:
        files = f"{first_few(list(planned.edits.manifest.paths))} in {planned.checkout}"
        diff = caller.log.masker.mask(planned.edits.diff())
        digest = sha256(diff.encode(errors="replace")).hexdigest()[:_DIGEST_CHARACTERS]
        if is_confirmed and seen in (None, digest):
            staged = apply_undo(caller, planned)
            notice = f"Undid {planned.undoes}: {files}. /undo {planned.name} brings that back."
            return with_staged_warning(notice, staged)
        changed = "The files have changed meanwhile, so nothing was done. " if seen else ""
        confirm = f"/undo {planned.undoes} yes"
        large = f" {first_few(planned.left_alone)} was too large to keep a copy of." if planned.left_alone else ""
        asked = f"{changed}Taking {planned.undoes} back changes {files}.{large} `{confirm}` does that."
    return screen.with_diff(SlashCommandReply(asked, offers=(f"{confirm} {digest}",)), f"undo-{run}", diff)


def _last_run_with_edits(screen: SlashCommandContext) -> str:
    caller, session = screen.caller, screen.session
    undone = undone_runs(undos_in(caller.log))
    for run in query_views(caller, RunsQuery(limit=_SEARCHED_FOR_EDITS, agent=session.agent)):
        if not (run.task or run.id in undone):
            found = receipt(caller, run.id)
            is_here = getattr(found.trigger.event, "conversation", None) == session.conversation
            if is_here and diff_of(caller.log, found):
                return run.id
    raise Refused("No recent run of this conversation has edits to take back. /runs lists runs, for /undo RUN.")


def budget_command(screen: SlashCommandContext, argument: str) -> str | SlashCommandReply:
    match argument.split():
        case []:
            report = budget_report(screen.caller)
            return SlashCommandReply(report, offers=cap_raises_in(report))
        case [word, name, *amount] if word.lower() == "cap" and amount:
            return set_cap(screen.caller, name, " ".join(amount))
    raise Refused("Write /budget, or set a cap, as in /budget cap day 100 or /budget cap run 20.")
