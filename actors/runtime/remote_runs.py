"""An agent on another machine: what the head adds to a run's briefing, and what the node makes of that."""

import os
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from fleetlog.actors.instance import secret_providers
from fleetlog.actors.instance.assets.layers import AssetLayer
from fleetlog.actors.instance.environment import inherited
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.run_tokens import note_gateway
from fleetlog.actors.runtime.run_inputs import RunInputs
from fleetlog.events.secret_shapes import evident_secrets_in


class RemoteRunSecrets(Struct, frozen=True):
    env: dict[str, str]  # the agent's own, with its providers' secrets in place
    key: str | None  # of the model
    secrets: frozenset[str]
    gateway: str | None


def provisions(inputs: RunInputs, environ: Mapping[str, str], gateway: str | None) -> RemoteRunSecrets:
    """On the head, which alone has the secret providers. What it would lend of its own environment stays there."""
    lent, key = inherited(environ), inputs.endpoint.key if inputs.endpoint else None
    own = {name: value for name, value in inputs.env.items() if lent.get(name) != value}
    env = {name: secret_providers.resolved(value, inputs.layers, environ) for name, value in own.items()}
    key = key and secret_providers.resolved(key, inputs.layers, environ)
    secrets = {env[name] for name in own if env[name] != own[name]} | {key or ""}
    secrets.update(secret for pair in env.items() for secret in evident_secrets_in(*pair))
    return RemoteRunSecrets(env, key, frozenset(filter(None, secrets)), gateway)


def on_this_node(inputs: RunInputs, given: RemoteRunSecrets, instance: Instance) -> RunInputs:
    secret_providers.reveal(*given.secrets)
    if given.gateway:
        note_gateway(instance, given.gateway)
    head, here = f"{instance.head_root}/", f"{instance.root}/"
    env = {
        name: here + value.removeprefix(head) if value.startswith(head) else value for name, value in given.env.items()
    }
    return replace(
        inputs,
        env=inherited(os.environ) | env,
        endpoint=inputs.endpoint and replace(inputs.endpoint, key=given.key),
        layers=[AssetLayer.at("user", Path.home()), AssetLayer.at("instance", instance.root)],
    )
