"""The `send` and `stop` commands."""

from typing import Annotated

import typer

from fleetlog.actors.operations.chat.messages import send_message, wait_notice
from fleetlog.actors.operations.runs.composing import SendOptions
from fleetlog.actors.operations.runs.stopping import stop_work
from fleetlog.cli.arguments import text_or_stdin
from fleetlog.cli.context import as_caller, warn_of_secrets
from fleetlog.cli.output import note, say
from fleetlog.events.messages import MAIN, PRIVATE

app = typer.Typer()

Conversation = Annotated[str, typer.Option(metavar="NAME", help="Each conversation has its own history and order.")]
Private = Annotated[bool, typer.Option("--private", help="Use a conversation that other agents cannot read.")]
Steer = Annotated[bool, typer.Option("--steer", help="Give it to the turn that is running, at its next step.")]


def conversation_name(conversation: str, private: bool) -> str:
    if not private:
        return conversation
    return PRIVATE if conversation == MAIN else f"{PRIVATE}:{conversation}"


@app.command()
def send(
    agent: str,
    text: Annotated[str, typer.Argument(help="The message, or - for standard input.")],
    key: Annotated[str | None, typer.Option(help="A repeat with the same key stores nothing.")] = None,
    conversation: Conversation = MAIN,
    private: Private = False,
    steer: Steer = False,
) -> None:
    """Append a message for an agent, and print its seq."""
    with as_caller(despite_broken_settings=True, starts_work=True) as caller:
        options = SendOptions(agent=agent, conversation=conversation_name(conversation, private), steer=steer)
        text = text_or_stdin(text)
        seq = send_message(caller, options, text, key)
        say(str(seq))
        warn_of_secrets(caller, text, agent=agent.lower())
        if not caller.instance.is_running():
            note("The fleet is down. The message is kept, and is answered after `fleetlog up`.")
        elif steer and (wait := wait_notice(caller, caller.known_agent(agent), seq)):
            note(wait)


@app.command()
def stop(agent: Annotated[str | None, typer.Argument(help="All agents if left out.")] = None) -> None:
    """End an agent's runs, and close the messages that wait for it."""
    with as_caller(despite_broken_settings=True) as caller:
        counts = stop_work(caller, agent)
        is_up = caller.instance.is_running()
    for name, count in counts.items():
        say(f"Stopping {name}: {count} running or waiting.")
    if not counts:
        say("Nothing is running or waiting.")
        if is_up and not agent:
            note("The fleet is still up. `fleetlog down` stops it.")
