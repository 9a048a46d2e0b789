"""A project's own sidecar runs only once the operator has approved that very definition."""

import shlex

from fleetlog.actors.host.sandbox.git_guard import git_folder_of
from fleetlog.actors.instance.assets.layers import WORKSPACE
from fleetlog.actors.instance.assets.sidecars import Sidecar
from fleetlog.actors.instance.secret_providers import REFERENCE
from fleetlog.actors.operations.caller import Caller
from fleetlog.events.errors import Refused
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.rules.runs.sidecars import SidecarState
from fleetlog.events.sidecars import SidecarApproved
from fleetlog.events.text import Text


def project_of(sidecar: Sidecar) -> str:
    """A repository's worktrees share one approval."""
    shared = git_folder_of(sidecar.layer.root)
    return str(sidecar.layer.root if not shared else shared.parent if shared.name == ".git" else shared)


def needs_approval(state: SidecarState, sidecar: Sidecar) -> bool:
    return sidecar.layer.name == WORKSPACE and not state.is_approved(project_of(sidecar), sidecar.name, sidecar.digest)


def must_be_approved(state: SidecarState, sidecar: Sidecar) -> None:
    if needs_approval(state, sidecar):
        raise Refused(
            f"The project's sidecar {sidecar.name} is not approved, or has changed. Run `fleetlog sidecars approve"
            f" {sidecar.name} --project {shlex.quote(str(sidecar.layer.root))}`, or change the agent's `sidecars`."
        )


def grants(sidecar: Sidecar) -> str:
    """All that it asks for."""
    own = sidecar.definition
    words = [word for word, _, _ in own.mounted()]
    facts = {
        "Runs on the host, as you, with no sandbox": shlex.join(own.process),
        "Image": own.image and own.image + " (a tag, which can change under this approval)" * ("@" not in own.image),
        "Command": shlex.join((*(own.entrypoint or ()), *(own.command or ()))),
        "Secrets": ", ".join(found[0] for value in own.env.values() for found in REFERENCE.finditer(value)),
        "Variables": shlex.join(f"{name}={value}" for name, value in own.env.items()),
        "Health check": shlex.join(own.readiness.command),
        "Mounts": ", ".join(own.mounts),
        "Volume": own.interface.volume and f"{own.interface.volume}, at {own.interface.mountpoint}",
        "Networks": ", ".join(own.networks),
        "Answers to": ", ".join(sidecar.hosts),
        "Warning": "the Docker socket is full control of this machine" * ("docker-socket" in words)
        or "the approval does not cover files that it runs, which an agent may be able to edit" * bool(own.process),
    }
    lines = (f"  {label}: {' '.join(value.split())}" for label, value in facts.items() if value)
    return "\n".join([f"{sidecar.name} ({own.lifecycle}), from {sidecar.file}", *lines])


def record_consent(caller: Caller, sidecar: Sidecar, *, approves: bool) -> None:
    caller.must_be_owner("approve a sidecar")
    digest, shown = (sidecar.digest, Text.of(grants(sidecar))) if approves else (None, None)
    approval = SidecarApproved(name=sidecar.name, project=project_of(sidecar), digest=digest, grants=shown)
    caller.log.append(AppendRequest([approval], caller.by))
