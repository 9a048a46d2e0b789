"""`chat`: one question and its answer, or a conversation."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from fleetlog.actors.agent.merge_tester import merge_tester
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.chat.messages import is_queued, send_message, wait_notice
from fleetlog.actors.operations.chat.session_ids import SessionId, conversation_in
from fleetlog.actors.operations.fleet.settings import default_agent
from fleetlog.actors.operations.runs.composing import SendOptions, conversation_named
from fleetlog.actors.operations.runs.stopping import stop_work
from fleetlog.actors.operations.scheduling.schedule import is_paused
from fleetlog.actors.operations.watch import EventLogWatcher, describe_failure
from fleetlog.cli.arguments import count_in, text_and_stdin
from fleetlog.cli.chat.messages import Conversation, Private, Steer, conversation_name
from fleetlog.cli.context import as_caller, ensure_instance, fleet_running, instance, warn_of_secrets
from fleetlog.cli.output import escape_controls, note, say
from fleetlog.events.approvals import ApprovalRequested
from fleetlog.events.errors import Refused
from fleetlog.events.event import Record
from fleetlog.events.log.protocol import read_string
from fleetlog.events.messages import MAIN, MessageFailed, MessageReplied
from fleetlog.events.rules.parsing.slash import slash_in
from fleetlog.events.runs import ReplyNoticeAdded

app = typer.Typer()


@app.command()
def chat(
    agent: Annotated[str | None, typer.Argument(help="The default agent if left out.")] = None,
    text: Annotated[str | None, typer.Argument(help="One message, to which piped text is added.")] = None,
    model: Annotated[str | None, typer.Option(help="In place of the agent's own.")] = None,
    max_turns: Annotated[
        int | None, typer.Option(parser=count_in(), metavar="N", help="The most model calls for one answer.")
    ] = None,
    here: Annotated[bool, typer.Option("--here", help="Work in the current folder.")] = False,
    conversation: Conversation = MAIN,
    private: Private = False,
    steer: Steer = False,
    stdin: Annotated[
        bool | None, typer.Option("--stdin/--no-stdin", help="Wait for piped text, however slow, or read none.")
    ] = None,
) -> None:
    """Ask an agent and print its reply or, with no text, talk with it."""
    with as_caller(despite_broken_settings=True, starts_work=True) as caller:
        if agent is not None and text is None and agent.lower() not in caller.settings.agents:
            agent, text = None, agent
        if caller.principal.agent and conversation == MAIN:
            # The answer would otherwise wait behind the very run that waits for it.
            conversation = f"hop:{caller.next_hop()}"
        options = SendOptions(
            agent=default_agent(caller) if agent is None else caller.known_agent(agent),
            conversation=conversation_name(conversation, private),
            model=model,
            max_turns=max_turns,
            workdir=Path.cwd() if here else None,
            steer=steer,
        )
        if text and (answer := _run_if_a_command(caller, options, text)) is not None:
            say(escape_controls(answer))
            return
        if is_paused(caller):
            note("The fleet is paused. Messages are kept, and are answered after `fleetlog resume`.")
        if text is not None:
            _ask(caller, options, text_and_stdin(text, stdin))
            return
        from fleetlog.cli.chat.repl.loop import Repl

        with fleet_running(caller, "this chat"):
            Repl(caller, options).run()


def chat_in_current_folder(text: str | None, model: str | None) -> None:
    """Ask one thing or start a conversation in the current folder, which is what `fleetlog` does with no command."""
    ensure_instance()
    if instance().is_too_wide(Path.cwd()):
        note("This folder is your home or the instance, so the agent works in its own. `chat --here` overrules it.")
        chat(text=text, model=model)
    else:
        chat(text=text, model=model, here=True, conversation=conversation_in(Path.cwd()))


def _run_if_a_command(caller: Caller, options: SendOptions, text: str) -> str | None:
    """Run an argument that is a slash command, and return its reply. Standard input and a run's words are only text."""
    if caller.principal.agent or not slash_in(text):
        return None
    from fleetlog.cli.chat.terminal_commands import TerminalCommandContext

    session = SessionId(options.agent, conversation_named(options.conversation))
    screen = TerminalCommandContext(caller, session, workdir=options.workdir, tester=merge_tester)
    reply = screen.run_command(text)
    return reply.text if reply else None


def _ask(caller: Caller, options: SendOptions, text: str) -> None:
    seq = send_message(caller, options, text)
    warn_of_secrets(caller, text, agent=options.agent)
    if options.steer:
        if wait := wait_notice(caller, options.agent, seq):
            note(wait)
    elif is_queued(caller, options.agent, seq):
        note(f"Queued: {options.agent} answers this after its turn. With `--steer`, a message joins that turn.")
    with fleet_running(caller, "this chat"), EventLogWatcher(caller) as watch:
        try:
            for last in (seen.event for seen in watch.turn(options.agent, seq) if isinstance(seen, Record)):
                if isinstance(last, ApprovalRequested):
                    hint = f"Answer with `fleetlog approve {last.approval}` or `fleetlog deny {last.approval}`."
                    note(f"{options.agent} asks: {escape_controls(read_string(caller.log, last.text))}\n{hint}")
                elif isinstance(last, ReplyNoticeAdded):
                    note(escape_controls(read_string(caller.log, last.text)))
        except KeyboardInterrupt:
            stop_work(caller, options.agent, options.conversation)
            raise
        if isinstance(last, MessageFailed):
            raise Refused(describe_failure(caller.log, last))
        if isinstance(last, MessageReplied):
            reply = read_string(caller.log, last.text)
            print(escape_controls(reply) if sys.stdout.isatty() else reply, flush=True)
