"""An agent on another machine: what the head adds to a run's briefing, and what the node makes of that."""

import os
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from fleetlog.actors.instance import secret_providers
from fleetlog.actors.instance.assets.layers import Layer
from fleetlog.actors.instance.environment import inherited
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.run_tokens import note_gateway
from fleetlog.actors.runtime.run_inputs import Briefing
from fleetlog.events.secret_shapes import evident_secrets_in


class Provisions(Struct, frozen=True):
    env: dict[str, str]  # the agent's own, with its providers' secrets in place
    key: str | None  # of the model
    secrets: frozenset[str]
    gateway: str | None


def provisions(briefing: Briefing, environ: Mapping[str, str], gateway: str | None) -> Provisions:
    """On the head, which alone has the secret providers. What it would lend of its own environment stays there."""
    lent, key = inherited(environ), briefing.endpoint.key if briefing.endpoint else None
    own = {name: value for name, value in briefing.env.items() if lent.get(name) != value}
    env = {name: secret_providers.resolved(value, briefing.layers, environ) for name, value in own.items()}
    key = key and secret_providers.resolved(key, briefing.layers, environ)
    secrets = {env[name] for name in own if env[name] != own[name]} | {key or ""}
    secrets.update(secret for pair in env.items() for secret in evident_secrets_in(*pair))
    return Provisions(env, key, frozenset(filter(None, secrets)), gateway)


def on_this_node(briefing: Briefing, given: Provisions, instance: Instance) -> Briefing:
    secret_providers.reveal(*given.secrets)
    if given.gateway:
        note_gateway(instance, given.gateway)
    head, here = f"{instance.head_root}/", f"{instance.root}/"
    env = {
        name: here + value.removeprefix(head) if value.startswith(head) else value for name, value in given.env.items()
    }
    return replace(
        briefing,
        env=inherited(os.environ) | env,
        endpoint=briefing.endpoint and replace(briefing.endpoint, key=given.key),
        layers=[Layer.at("user", Path.home()), Layer.at("instance", instance.root)],
    )
