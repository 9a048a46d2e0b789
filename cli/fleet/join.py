"""The `join` command."""

import os
import re
import socket
import sys
from pathlib import Path
from typing import Annotated

import typer

from fleetlog.actors.instance.env_file import read_env_file
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.nodes import DEFAULT_NODE_DIR, NODE_TOKEN, NodeAddress
from fleetlog.actors.supervisor.node import serve
from fleetlog.cli.arguments import comma_separated
from fleetlog.events.errors import Refused

app = typer.Typer()
_WORD = r"[a-z0-9]([a-z0-9._-]{0,61}[a-z0-9])?"


@app.command()
def join(
    address: Annotated[str, typer.Argument(help="What the head was given as `up --listen`.")],
    labels: Annotated[list[str] | None, typer.Option("--label", help="What agents.NAME.node can ask for.")] = None,
    name: Annotated[str | None, typer.Option(help="It counts as a label too.", show_default="the host's")] = None,
    folder: Annotated[Path, typer.Option("--dir", metavar="DIR", help="For its agents' work.")] = Path(
        DEFAULT_NODE_DIR
    ),
) -> None:
    """Run agents of another machine's fleet here, until Ctrl-C."""
    head_address = NodeAddress.of(address)
    instance = Instance(folder)
    if instance.exists():
        raise Refused(f"{instance.root} is an instance. Give the node a folder of its own, with --dir.")
    pairs = [each.lower().partition("=")[::2] for each in comma_separated(labels)]
    if not all(re.fullmatch(_WORD, key) and re.fullmatch(_WORD, value or "true") for key, value in pairs):
        raise Refused("A label has up to 63 letters, digits and . _ - characters, such as gpu or zone=home.")
    token = os.environ.get(NODE_TOKEN) or read_env_file(instance.env_file).get(NODE_TOKEN)
    if not token and sys.stdin.isatty():
        token = typer.prompt(f"{NODE_TOKEN}, from the head's .env", hide_input=True, err=True)
    if not token or not token.strip():
        raise Refused(f"There is no token. Copy the line {NODE_TOKEN}=… from the head's .env to {instance.env_file}.")
    serve(
        instance,
        head_address,
        token.strip(),
        name or socket.gethostname(),
        {key: value or "true" for key, value in pairs},
    )
