"""The slash commands that every screen has. Each parses, calls an operation, and words the answer."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial

from msgspec import Struct

from fleetlog.actors.instance.assets.catalogue import AssetCatalogue
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.chat import messages
from fleetlog.actors.operations.chat.approvals import answer_approval
from fleetlog.actors.operations.chat.session_ids import SessionId, terms_of
from fleetlog.actors.operations.fleet.agents import allow_folder
from fleetlog.actors.operations.memory import message_search
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.replay.why import why
from fleetlog.actors.operations.runs.assets import assets_of, purposes
from fleetlog.actors.operations.runs.stopping import stop_work
from fleetlog.actors.operations.scheduling.schedule import set_paused
from fleetlog.actors.operations.workflows.progress import all_workflows, described
from fleetlog.actors.operations.workflows.subagents import join, stop_workflow
from fleetlog.events.errors import Refused, did_you_mean
from fleetlog.events.log.folds import fold
from fleetlog.events.rules.chat.inbox import Inbox
from fleetlog.events.rules.fleet.models import provider_of
from fleetlog.events.rules.parsing.control_words import slash_in
from fleetlog.events.rules.tasks.workflow_state import workflow_id
from fleetlog.events.runners import traits_of
from fleetlog.events.settings import Mode
from fleetlog.events.text import brief

_LISTED = 10
_MODES = {
    "contained": "is contained in its work directory, and asks for anything else",
    "plan": "can read, and can change nothing",
    "bypass": "reads, writes and runs anything, without asking",
}


class SlashCommand(Struct, frozen=True):
    purpose: str
    run: Callable[[Caller, SessionId, str], str]


def command_in(text: str, assets: Callable[[], AssetCatalogue], others: tuple[str, ...] = ()) -> tuple[str, str] | None:
    """Its name and its argument, unless the text is for the agent. `others` are the screen's own.

    A command that is a file goes to the agent, whose run expands it. So does a sentence such as "/tmp is full".
    """
    if not (typed := slash_in(text)):
        return None
    name, argument, known = typed[0].replace("_", "-"), typed[1], [*SLASH, *others]
    if name in known:
        return name, argument
    if (found := assets()).command(typed[0]) or found.workflow(typed[0]):
        return None
    if (close := did_you_mean(name, [*known, *purposes(found)])) or not argument:
        raise Refused(f"There is no command /{name}.{close} /help lists them.")
    return None


def all_purposes(assets: AssetCatalogue) -> dict[str, str]:
    own = {name: each.purpose for name, each in SLASH.items()}
    return own | purposes(assets) | own


def _help(fleet: OpenInstance, session_id: SessionId, _argument: str) -> str:
    return "\n".join(
        f"/{name}: {purpose}" for name, purpose in all_purposes(assets_of(fleet, session_id.agent)).items()
    )


def _stop(caller: Caller, session_id: SessionId, _argument: str) -> str:
    return "Stopping." if stop_work(caller, session_id.agent, session_id.conversation) else "Nothing is running here."


def _new(caller: Caller, session_id: SessionId, _argument: str) -> str:
    messages.clear_conversation(caller, session_id.agent, session_id.conversation)
    return "This conversation starts afresh. Memory is kept, and /search still finds what was said."


def _model(caller: Caller, session_id: SessionId, wanted: str) -> str:
    if wanted and wanted.lower() != "default":
        terms = terms_of(caller, session_id, wanted)
        if traits_of(terms.runner).calls_model:
            provider_of(caller.settings, terms.model or "")
    if wanted:
        messages.choose_model(
            caller, session_id.agent, session_id.conversation, None if wanted.lower() == "default" else wanted
        )
    terms, is_chosen = (
        terms_of(caller, session_id),
        fold(caller.log, Inbox(session_id.agent)).models.get(session_id.conversation),
    )
    hint = "/model default goes back to its own." if is_chosen else "/model NAME chooses another."
    return f"Here {session_id.agent} uses {terms.model or 'the default model'} on {terms.runner}. {hint}"


def _switch(mode: Mode, caller: Caller, session_id: SessionId, typed: str) -> str:
    if typed.lower() not in ("", "on", "off"):
        raise Refused(f"Write /{mode}, /{mode} on or /{mode} off.")
    before, own = terms_of(caller, session_id), caller.settings.agents[session_id.agent].permissions
    turns_on = typed.lower() == "on" if typed else before.mode != mode
    if turns_on and mode not in traits_of(before.runner).modes:
        raise Refused(
            f"{session_id.agent} runs on {before.runner}, which keeps its own permissions. /{mode} cannot change them."
        )
    if turns_on or before.mode == mode:
        back: Mode | None = "contained" if own == mode else None
        messages.choose_mode(caller, session_id.agent, session_id.conversation, mode if turns_on else back)
    now = _MODES.get(terms_of(caller, session_id).mode or "", f"has {before.runner}'s own permissions")
    has_walls = turns_on and mode == "bypass" and caller.settings.agents[session_id.agent].sandbox != "none"
    return f"From the next message here, {session_id.agent} {now}.{' Its sandbox still holds.' * has_walls}"


def _allow_dir(caller: Caller, session_id: SessionId, typed: str) -> str:
    if typed:
        allow_folder(caller, session_id.agent, typed)
    if not (allowed := caller.settings.agents[session_id.agent].allow_dirs):
        return f"{session_id.agent} has only its work directory. /allow-dir FOLDER adds another."
    agent = session_id.agent
    return f"{agent} can use {', '.join(allowed)} without asking. The list is agents.{agent}.allow_dirs."


def _answer(approved: bool, caller: Caller, _session_id: SessionId, typed: str) -> str:
    if not typed:
        raise Refused(f"Say which, as in /{'approve' if approved else 'deny'} A-1.")
    name, _, rest = typed.partition(" ")
    answer_approval(caller, name, approved=approved, lasting=rest.strip().lower() == "always")
    return "Approved." if approved else "Denied."


def _pause(caller: Caller, _session_id: SessionId, _argument: str) -> str:
    set_paused(caller, True)
    return "Paused. Open runs finish, messages are kept, and /resume goes on."


def _resume(caller: Caller, _session_id: SessionId, _argument: str) -> str:
    return "Resumed." if set_paused(caller, False) else "The fleet was not paused."


def _search(caller: Caller, _session_id: SessionId, query: str) -> str:
    if not query:
        raise Refused("Say what to look for, as in: /search deploy failed")
    hits, zone = message_search.search(caller, query, message_search.SearchScope(), 8), caller.zone
    lines = (
        f"{hit.time.astimezone(zone):%Y-%m-%d %H:%M} {'' if hit.role == 'assistant' else 'to '}{hit.agent}: "
        + brief(hit.text, 240, around=hit.highlights[0][0] if hit.highlights else 0)
        for hit in hits
    )
    return "\n\n".join(lines) or "No message matches."


def _why(caller: Caller, _session_id: SessionId, typed: str) -> str:
    if not typed:
        raise Refused("Say of what, as in: /why OPS-42, /why T-7 or /why r42")
    found, zone = why(caller, typed), caller.zone
    lines = (f"{cause.time.astimezone(zone):%a %H:%M} {cause.text}" for cause in found.chain)
    return "\n".join([*lines, "", *found.summary]).strip()


def _bgsub(caller: Caller, _session_id: SessionId, typed: str) -> str:
    match typed.lower().split():
        case [] | ["list"]:
            rows = [
                described(caller, each, with_tasks=False) for each in all_workflows(caller) if each.begun.kind != "plan"
            ]
            shown = [row for row in rows[:-_LISTED] if row.status == "open"] + rows[-_LISTED:]
            lines = (
                f"{row.id} {row.kind}, {row.status}, {row.done} of {row.total} done: {brief(row.title, 80)}"
                for row in shown
            )
            return "\n".join(lines) or "No subagent or workflow has run yet."
        case ["stop", name]:
            return "Stopped." if stop_workflow(caller, name) else "That has ended already."
        case ["join", name] | [name] if workflow_id(name):
            row = join(caller, name, timedelta(0))
            return (
                f"{row.id} is still at work, and its result will come to its conversation."
                if row.result is None
                else row.result
            )
    raise Refused("Write /bgsub, /bgsub join W-3 or /bgsub stop W-3.")


SLASH = {
    "stop": SlashCommand("End this conversation's runs", _stop),
    "new": SlashCommand("Start this conversation afresh", _new),
    "model": SlashCommand("Show or choose this conversation's model", _model),
    "plan": SlashCommand("Turn read-only mode on or off", partial(_switch, "plan")),
    "bypass": SlashCommand("Turn all asking off or on", partial(_switch, "bypass")),
    "allow-dir": SlashCommand("Let the agent use a folder without asking", _allow_dir),
    "approve": SlashCommand("Approve a request; add `always` to allow its folder", partial(_answer, True)),
    "deny": SlashCommand("Deny a request", partial(_answer, False)),
    "pause": SlashCommand("Start no run until /resume", _pause),
    "resume": SlashCommand("End a pause", _resume),
    "search": SlashCommand("Find what was said", _search),
    "why": SlashCommand("Tell why a task, issue or run did or did not happen", _why),
    "bgsub": SlashCommand("List subagents and workflows; add `join ID` or `stop ID`", _bgsub),
    "help": SlashCommand("List the commands", _help),
}
