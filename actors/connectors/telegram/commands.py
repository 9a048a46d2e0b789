"""The slash commands. Each parses, calls an operation, and words the answer."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from msgspec import Struct

from fleetlog.actors.connectors.telegram.api import BotClient
from fleetlog.actors.connectors.telegram.login import ClaudeLoginFlow
from fleetlog.actors.connectors.telegram.reports import status_report
from fleetlog.actors.connectors.telegram.updates import TelegramMessage
from fleetlog.actors.instance.assets.catalogue import catalogue
from fleetlog.actors.operations.access.clients import set_enrollment
from fleetlog.actors.operations.budget.readings import login_renewed
from fleetlog.actors.operations.budget.reports import budget_chart, quota_series
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.chat.secret_notice import secret_notice
from fleetlog.actors.operations.chat.session_ids import SessionId
from fleetlog.actors.operations.chat.slash_commands import SLASH
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.runs.assets import assets_of, purposes
from fleetlog.actors.operations.runs.stopping import stop_work
from fleetlog.actors.operations.tasks.board import list_tasks
from fleetlog.actors.operations.tasks.drafts import TaskDraft
from fleetlog.actors.operations.tasks.editing import add_task
from fleetlog.events.errors import Refused, did_you_mean
from fleetlog.events.messages import MAIN
from fleetlog.events.rules.chat.routing import ChatRoom, room_at
from fleetlog.events.rules.parsing.control_words import spaced
from fleetlog.events.tasks import TEAM_LIST
from fleetlog.events.telegram import ChatAddress
from fleetlog.events.text import Attachment, brief

_OF_AN_AGENT = ("model", "plan", "bypass", "allow-dir")
_SHARED = (*_OF_AN_AGENT, "pause", "resume", "search", "why", "bgsub")
MENU = {
    "status": "Agents, tasks, spend and the budget chart",
    "stop": "End this topic's runs",
    "new": "Start this conversation afresh",
    **{name.replace("-", "_"): SLASH[name].purpose for name in _SHARED},
    "todo": "List the open tasks",
    "todo_add": "Add a task for this topic's agent",
    "claudelogin": "Renew Claude's login (owners)",
    "claudecode": "Hand over the login's code (owners)",
    "mcp_enroll": "Let a new MCP client in, for five minutes (owners)",
    "help": "List the commands",
}
_COMMAND = re.compile(
    r"\s*/(?P<name>[A-Za-z0-9_]{1,32}|allow-dir)(?:@(?P<bot>\w+))?(?:\s+(?P<argument>.*))?", re.DOTALL
)
_BARE_CODE = re.compile(r"[\w-]{30,}#[\w-]{20,}")
DELETE_IT = "Telegram still has your message, so delete it."
_SHOWN = 30


class Command(Struct, frozen=True):
    name: str
    bot: str | None
    argument: str


class Answer(Struct, frozen=True):
    text: str
    files: tuple[Attachment, ...] = ()


@dataclass(frozen=True)
class Call:
    caller: Caller
    bot: BotClient
    message: TelegramMessage
    place: ChatAddress
    argument: str
    key: str
    login: ClaudeLoginFlow

    @property
    def room(self) -> ChatRoom:
        return room_at(self.caller.settings, self.place.chat, self.place.thread, self.bot.name)

    @property
    def agents(self) -> tuple[str, ...]:
        return self.room.members or (self.room.default,)

    def addressed(self) -> tuple[str, str]:
        """The agent that the argument starts by mentioning, or else the topic's, and the rest of the argument."""
        if found := re.match(r"@([\w-]+)\s*", self.argument):
            return self.caller.known_agent(found[1]), self.argument[found.end() :]
        return self.room.default, self.argument


def command_in(text: str) -> Command | None:
    # A code that is pasted without its command must not become a message, which would be stored.
    if _BARE_CODE.fullmatch(text.strip()):
        return Command("claudecode", None, text.strip())
    if not (found := _COMMAND.fullmatch(spaced(text))):
        return None
    command = Command(found["name"].lower().replace("-", "_"), found["bot"], (found["argument"] or "").strip())
    is_a_sentence = command.argument and not command.bot and not did_you_mean(command.name, MENU)  # "/tmp is full"
    return None if is_a_sentence and command.name not in _COMMANDS else command


def is_a_file(fleet: OpenInstance, command: Command, place: ChatAddress, bot: BotClient) -> bool:
    """Such a command goes to the agent as a message, and its run expands it or its workflow answers it."""
    if command.name in _COMMANDS or (command.bot and command.bot.lower() != bot.me.username.lower()):
        return False
    assets = assets_of(fleet, room_at(fleet.settings, place.chat, place.thread, bot.name).default)
    return bool(assets.command(command.name) or assets.workflow(command.name))


def holds_code(text: str) -> bool:
    return any(_BARE_CODE.fullmatch(word) or word.lower().startswith("/claudecode") for word in text.split()[:2])


def obey(name: str, call: Call) -> Answer:
    if name not in _COMMANDS:
        raise Refused(f"There is no command /{name}.{did_you_mean(name, MENU)} /help lists them.")
    return Answer(answer) if isinstance(answer := _COMMANDS[name](call), str) else answer


def _status(call: Call) -> Answer:
    chart = Attachment.of("budget.png", budget_chart(call.caller, quota_series(call.caller)))
    return Answer(status_report(call.caller), (chart,))


def _stop(call: Call) -> str:
    counts = {}
    if call.room.conversation == MAIN:  # an agent's own topic, from which its tasks are stopped too
        counts = stop_work(call.caller, call.room.default, MAIN, jobs=True)
    counts |= stop_work(call.caller, place=call.place)
    return f"Stopping {', '.join(counts)}." if counts else "Nothing is running here."


def _new(call: Call) -> str:
    return [SLASH["new"].run(call.caller, SessionId(agent, call.room.conversation), "") for agent in call.agents][-1]


def _shared(name: str, call: Call) -> str:
    agent, argument = call.addressed() if name in _OF_AN_AGENT else ("", call.argument)
    return SLASH[name].run(call.caller, SessionId(agent, call.room.conversation), argument)


def _todo(call: Call) -> str:
    own = (call.room.default, TEAM_LIST) if call.room.conversation == MAIN else None
    rows = list_tasks(call.caller, keep=lambda task: not own or task.spec.list in own)
    lines = [
        f"{row.id}{' ⭐' * row.starred} {brief(row.title, 100)} ({row.list},"
        f" {row.block_reason.reason if row.block_reason else 'in progress' if row.agent else 'ready'})"
        for row in rows[:_SHOWN]
    ]
    more = [f"and {len(rows) - _SHOWN} more"] if rows[_SHOWN:] else []
    return "\n".join(lines + more) or "No task is open. /todo_add TITLE adds one."


def _todo_add(call: Call) -> str:
    agent, text = call.addressed()
    title, _, notes = text.partition("\n")
    if not title:
        raise Refused("Give the task a title, and any notes on the next lines: /todo_add Update the docs")
    task = add_task(call.caller, TaskDraft(title=title, notes=notes, agent=agent), key=f"{call.key}/task")
    notice = secret_notice(call.caller, text, agent=agent)
    return f"Added {task} for {agent}." + (f" {notice} {DELETE_IT}" if notice else "")


def _claudelogin(call: Call) -> str:
    call.caller.must_be_owner("renew the login")
    agents = call.caller.settings.agents
    on_claude = [name for name, own in agents.items() if any(link.runner == "claude" for link in own.chain)]
    if not on_claude:
        raise Refused("No agent runs on Claude Code.")
    # An agent can have a login folder of its own, so in its topic it is that one's that is renewed.
    agent = next((name for name in on_claude if agents[name].thread_id == call.place.thread), on_claude[0])
    link = call.login.begin(call.caller, call.caller.recorder.revealed_environment(agent))
    return f"Sign in at this address. Then, within ten minutes, send /claudecode and the code that it shows.\n\n{link}"


def _claudecode(call: Call) -> str:
    call.bot.attempt("deleteMessage", chat_id=call.place.chat, message_id=call.message.message_id)
    call.caller.must_be_owner("renew the login")
    if len(call.argument.split()) != 1:
        raise Refused("Send /claudecode, a space and the code.")
    call.login.finish(call.argument)
    login_renewed(call.caller, "claude")
    return "Claude is logged in again, and its waiting work goes on."


def _mcp_enroll(call: Call) -> str:
    until = set_enrollment(call.caller, timedelta(minutes=5))
    assert until
    return f"A new MCP client can connect until {until.astimezone(call.caller.zone):%H:%M:%S}."


def _help(call: Call) -> str:
    files = purposes(catalogue(call.caller.recorder.layers()))
    lines = "\n".join(f"/{name.replace('-', '_')}: {purpose}" for name, purpose in (MENU | files | MENU).items())
    return f"Write in an agent's topic and it answers. In a shared topic, mention it with @ and its name.\n\n{lines}"


_COMMANDS: dict[str, Callable[[Call], str | Answer]] = {
    "status": _status,
    "stop": _stop,
    "new": _new,
    **{name.replace("-", "_"): partial(_shared, name) for name in _SHARED},
    "todo": _todo,
    "todo_add": _todo_add,
    "claudelogin": _claudelogin,
    "claudecode": _claudecode,
    "mcp_enroll": _mcp_enroll,
    "help": _help,
    "start": _help,
}
