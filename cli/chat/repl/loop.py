"""The REPL: read a line, run it as a command or send it, and follow the answer."""

import select
import sys
from collections.abc import Sequence
from pathlib import Path

import typer
from msgspec.structs import replace

from fleetlog.actors.agent.merge_tester import merge_tester
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.chat.messages import send_message, wait_notice
from fleetlog.actors.operations.chat.parts import (
    ApprovalAnswerPart,
    ApprovalRequestPart,
    MessagePartBuilder,
    SeenMessagePart,
)
from fleetlog.actors.operations.chat.session_ids import SessionId, parse_session_id, session_config
from fleetlog.actors.operations.chat.sessions import list_sessions, read_session
from fleetlog.actors.operations.chat.slash_commands import SLASH_COMMANDS
from fleetlog.actors.operations.chat.slash_context import SlashCommand, SlashCommandContext, SlashCommandReply
from fleetlog.actors.operations.memory import message_search
from fleetlog.actors.operations.runs.composing import SendOptions
from fleetlog.actors.operations.runs.stopping import stop_work
from fleetlog.actors.operations.scheduling.schedule import is_paused
from fleetlog.actors.operations.watch import EventLogWatcher
from fleetlog.cli.chat.repl import views
from fleetlog.cli.chat.repl.asking import answer_from_keyboard, prompt_for_approval
from fleetlog.cli.chat.repl.context_notes import as_typed, mentioned_in, run_in_shell, with_notes
from fleetlog.cli.chat.repl.images import image_at, images_in
from fleetlog.cli.chat.repl.keyboard import typed_lines
from fleetlog.cli.chat.repl.typing_ahead import TurnKeyboard
from fleetlog.cli.chat.terminal_commands import TerminalCommandContext
from fleetlog.cli.context import warn_of_secrets
from fleetlog.cli.output import escape_controls, note, one_line, print_table, say, warn
from fleetlog.events.errors import Refused
from fleetlog.events.rules.parsing.slash import slash_in
from fleetlog.events.rules.parsing.times import format_local
from fleetlog.events.runners import traits_of
from fleetlog.events.runs import Usage
from fleetlog.events.settings import ModelSlotSettings
from fleetlog.events.text import Attachment, with_unique_names

_EXAMPLES = {"agent": "ada", "open": "ada@main", "image": "shot.png"}
_KEYS = {
    "@FILE": "Send a file or a folder's list with the message. Tab completes it",
    "!COMMAND": "Run it in your shell. Its output goes with the next message",
    "Esc": "Stop the answer",
    "Alt-Enter": "Add a line",
}
_RECALLED_TURNS = 3


class Repl:
    """A conversation in the terminal, a line at a time."""

    def __init__(self, caller: Caller, options: SendOptions) -> None:
        self._caller = caller.in_folder(Path.cwd())
        self._options = options
        self._is_leaving = False
        self._keyboard = TurnKeyboard()
        self._unanswered: dict[int, SessionId] = {}  # the messages sent from here, by seq
        self._images: list[Attachment] = []
        self._notes: list[str] = []  # of commands that were run, for the next message
        self._usage = Usage()  # of the turns in this terminal
        self._context_tokens: int | None = None

    @property
    def _session_id(self) -> SessionId:
        return SessionId(self._options.agent, self._options.conversation.lower())

    def run(self) -> None:
        history = list[str]()
        if sys.stdin.isatty():
            keys = "Enter sends, Esc stops an answer, @ names a file, ! runs a command, and /help says more."
            note(typer.style(keys, dim=True))
            self._recall()
            # The input history comes from the log, so that masking and redaction apply to it.
            recent = message_search.recent(self._caller, message_search.SearchScope(self._options.agent), 200)
            history = [as_typed(each.text) for each in recent if each.role == "user"]
        for line in typed_lines(history, self._purposes, self._choices, self._status, self._keyboard.take_draft):
            self._take(line)
            self._follow_all()
            if self._is_leaving:
                return

    def _take(self, line: str) -> None:
        """Run a line as a command, or send it. One that is refused comes back to the prompt."""
        try:
            self._caller.refresh_settings()
            if line.startswith("!") and sys.stdin.isatty():  # what is piped in is text, and runs nothing
                self._notes.append(run_in_shell(line[1:].strip()))
                note(typer.style("  · Its output goes with the next message.", dim=True))
            elif not (answer := self._screen().run_command(line)):
                self._send(line)
            elif answer.text:
                say(escape_controls(answer.text))
        except (Refused, OSError) as refusal:
            warn(str(refusal))
            self._keyboard.draft = "\n".join(filter(None, (line, self._keyboard.draft)))
        except KeyboardInterrupt:
            note(typer.style("  · interrupted", dim=True))

    def _screen(self) -> TerminalCommandContext:
        """Make the screen for the present session. Its entries that print for themselves answer with no text."""
        repl_commands: dict[str, SlashCommand[SlashCommandContext]] = {
            "new": SlashCommand(SLASH_COMMANDS["new"].purpose, self._new, is_bare=True),
            "model": SlashCommand(SLASH_COMMANDS["model"].purpose, self._model),
            "help": SlashCommand(SLASH_COMMANDS["help"].purpose, self._help),
            "image": SlashCommand("Attach an image to the next message", self._image),
            "agent": SlashCommand("Talk to another agent", self._agent),
            "sessions": SlashCommand("List the conversations of every screen", self._sessions, is_bare=True),
            "open": SlashCommand("Go on with one of them, or begin one under a new name", self._open),
            "exit": SlashCommand("Leave, as Ctrl-D does", self._exit, aliases=("quit",), is_bare=True),
        }
        return TerminalCommandContext(
            self._caller, self._session_id, own=repl_commands, workdir=self._options.workdir, tester=merge_tester
        )

    def _new(self, screen: SlashCommandContext, argument: str) -> SlashCommandReply:
        self._context_tokens = None
        return SLASH_COMMANDS["new"].answer(screen, argument)

    def _model(self, screen: SlashCommandContext, wanted: str) -> SlashCommandReply:
        if wanted:  # or --model would go on overruling it
            self._options = replace(self._options, model=None)
        return SLASH_COMMANDS["model"].answer(screen, wanted)

    def _help(self, _screen: SlashCommandContext, _argument: str) -> str:
        rows = ((f"/{name}", escape_controls(purpose)) for name, purpose in self._purposes().items())
        print_table(("command", "what it does"), [*rows, *_KEYS.items()])
        return ""

    def _image(self, _screen: SlashCommandContext, path: str) -> str:
        self._images.append(image_at(_required("image", path)))
        note(f"{self._images[-1].name} goes with the next message.")
        return ""

    def _sessions(self, _screen: SlashCommandContext, _argument: str) -> str:
        found = reversed(list_sessions(self._caller, 20))
        rows = (
            (escape_controls(s.id), format_local(s.updated_at, self._caller.zone), one_line(s.title, 60)) for s in found
        )
        print_table(("session", "last message", "about"), rows)
        return ""

    def _agent(self, screen: SlashCommandContext, agent: str) -> str:
        return self._open(screen, f"{_required('agent', agent)}@{self._options.conversation}")

    def _open(self, _screen: SlashCommandContext, session: str) -> str:
        caller = self._caller
        session_id = parse_session_id(caller, _required("open", session), self._options.agent)
        # An existing conversation keeps its own work directory, and a new one takes this terminal's.
        is_other = session_id.conversation != self._options.conversation
        is_elsewhere = is_other and read_session(caller, session_id, 1).turns
        self._options = SendOptions(
            agent=caller.known_agent(session_id.agent),
            conversation=session_id.conversation,
            workdir=None if is_elsewhere else self._options.workdir,
        )
        self._recall()
        return ""

    def _exit(self, _screen: SlashCommandContext, _argument: str) -> str:
        self._is_leaving = True
        return ""

    def _purposes(self) -> dict[str, str]:
        screen = self._screen()
        return screen.purposes(screen.assets())

    def _choices(self, command: str) -> Sequence[str]:
        if command == "open":
            return [each.id for each in list_sessions(self._caller, 50)]
        models = [*ModelSlotSettings.__struct_fields__, "default"]
        return {"agent": list(self._caller.settings.agents), "model": models}.get(command, [])

    def _status(self) -> str:
        try:
            self._caller.refresh_settings()
            config = session_config(self._caller, self._session_id, self._options.model)
        except Refused as refusal:
            return one_line(str(refusal))
        used = self._context_tokens
        context = f"context {used / 1000:.1f}k" if used else "context -"
        if used and traits_of(config.runner).calls_model:  # an agent CLI does not say how large its window is
            context += f" ({used / config.window:.0%})"
        cost = "cost -" if self._usage.cost_usd is None else self._usage.cost
        folder = self._options.workdir.name if self._options.workdir else config.folder
        parts = (self._session_id.id, config.model or config.runner, config.mode, context, cost, folder)
        return one_line(" · ".join(filter(None, parts)), 200)

    def _recall(self) -> None:
        """Show the last turns, since the conversation may have begun on another screen."""
        session = read_session(self._caller, self._session_id, _RECALLED_TURNS)
        self._context_tokens = None
        for turn in (turn for turn in session.turns if turn.seq > session.cleared and turn.state != "joined"):
            self._context_tokens = turn.context_tokens or self._context_tokens
            if turn.message:
                say(typer.style(f"› {one_line(as_typed(turn.message), 200)}", dim=True))
            seen = [part for part in turn.pieces[:-2] if isinstance(part, SeenMessagePart)]
            with views.open_printer(self._keyboard) as view:
                for part in (*seen, *turn.pieces[-2:]):  # what was said meanwhile, the answer, and how it ended
                    view.show(part)
            if turn.wait:
                note(typer.style(f"  · {turn.wait}", dim=True))
        if session.terms and session.terms.mode == "bypass":
            warn("Bypass is on here, so the agent asks for nothing. /bypass off ends that.")

    def _send(self, text: str) -> None:
        if not text.strip():
            return
        caller = self._caller
        notes, named = mentioned_in(text) if sys.stdin.isatty() else ([], [])
        files = with_unique_names([*self._images, *images_in(text), *named])
        is_command = slash_in(text) is not None  # whose arguments they would become
        text = with_notes(text, notes if is_command else [*self._notes, *notes])
        options = replace(self._options, attachments=files, steer=self._options.steer or sys.stdin.isatty())
        seq = send_message(caller, options, text)
        self._images, self._notes = [], self._notes if is_command else []
        warn_of_secrets(caller, text, agent=options.agent)
        if is_paused(caller):
            note("The fleet is paused. The message is kept, and is answered after /resume.")
            return
        self._unanswered[seq] = self._session_id
        if wait := wait_notice(caller, options.agent, seq):
            note(typer.style(f"  · {wait}", dim=True))

    def _follow_all(self) -> None:
        """Follow each message that was sent to its answer, and so any that are typed meanwhile."""
        while self._unanswered and not self._is_leaving:
            seq = min(self._unanswered)
            builder = MessagePartBuilder(self._caller.log)
            try:
                with EventLogWatcher(self._caller) as watch, views.open_printer(self._keyboard) as view:
                    self._follow(builder, watch, seq, view)
                self._take_typed(view)
            except KeyboardInterrupt:
                for session_id in set(self._unanswered.values()):
                    stop_work(self._caller, session_id.agent, session_id.conversation)
                self._unanswered.clear()
                note(typer.style("  · stopped", dim=True))
            except (Refused, OSError) as refusal:
                warn(str(refusal))
            self._unanswered.pop(seq, None)
            self._context_tokens = builder.context_tokens or self._context_tokens
            self._usage += builder.usage

    def _take_typed(self, view: views.PlainPrinter | views.RichPrinter) -> None:
        while self._keyboard.lines:
            line = self._keyboard.lines.popleft()
            view.make_room()
            say(f"{typer.style('›', fg='cyan', bold=True)} {escape_controls(line)}")
            self._take(line)

    def _follow(
        self,
        builder: MessagePartBuilder,
        watch: EventLogWatcher,
        seq: int,
        view: views.PlainPrinter | views.RichPrinter,
    ) -> None:
        """Show a turn as it goes. Any screen can answer a request, so the keyboard is polled and not waited on."""
        request: ApprovalRequestPart | None = None
        view.wait()
        for part in builder.of(watch.turn(self._unanswered[seq].agent, seq)):
            if self._keyboard.escaped.is_set():
                raise KeyboardInterrupt
            if self._keyboard.lines and not request:
                self._take_typed(view)
                if self._is_leaving:
                    return
                view.wait()
            if part:
                view.show(part)
            if isinstance(part, SeenMessagePart) and part.seq != seq:  # this turn's answer is its answer too
                self._unanswered.pop(part.seq, None)
            if isinstance(part, ApprovalRequestPart):
                view.suspend()
                request = prompt_for_approval(part)
            elif isinstance(part, ApprovalAnswerPart):
                request = None
                view.wait()
            elif request and select.select([sys.stdin], [], [], 0)[0]:
                answer_from_keyboard(self._caller, request)
                request = None


def _required(command: str, argument: str) -> str:
    if not argument:
        raise Refused(f"Say which, as in /{command} {_EXAMPLES[command]}. Tab completes it.")
    return argument
