"""A project's own sidecar runs only once the operator has approved that very definition."""

import shlex

from fleetlog.actors.host.sandbox.git_guard import git_folder_of
from fleetlog.actors.instance.assets.layers import WORKSPACE
from fleetlog.actors.instance.assets.sidecars import SidecarDefinitionFile
from fleetlog.actors.instance.secret_providers import REFERENCE
from fleetlog.actors.operations.caller import Caller
from fleetlog.events.errors import Refused
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.rules.runs.sidecars import SidecarState
from fleetlog.events.sidecars import SidecarApprovalChanged
from fleetlog.events.text import Text


def project_of(sidecar: SidecarDefinitionFile) -> str:
    """Return the project that a sidecar's approval is kept under. A repository's worktrees share one."""
    shared = git_folder_of(sidecar.layer.root)
    if not shared:
        return str(sidecar.layer.root)
    return str(shared.parent if shared.name == ".git" else shared)


def needs_approval(state: SidecarState, sidecar: SidecarDefinitionFile) -> bool:
    return sidecar.layer.name == WORKSPACE and not state.is_approved(project_of(sidecar), sidecar.name, sidecar.digest)


def must_be_approved(state: SidecarState, sidecar: SidecarDefinitionFile) -> None:
    if needs_approval(state, sidecar):
        raise Refused(
            f"The project's sidecar {sidecar.name} is not approved, or has changed. Run `fleetlog sidecars approve"
            f" {sidecar.name} --project {shlex.quote(str(sidecar.layer.root))}`, or change the agent's `sidecars`."
        )


def describe_grants(sidecar: SidecarDefinitionFile) -> str:
    """Describe all that a sidecar asks for, for the person who approves it."""
    definition = sidecar.definition
    image = definition.image
    if image and "@" not in image:
        image += " (a tag, which can change under this approval)"
    warning = ""
    if "docker-socket" in [word for word, _, _ in definition.mounted()]:
        warning = "the Docker socket is full control of this machine"
    elif definition.process:
        warning = "the approval does not cover files that it runs, which an agent may be able to edit"
    interface = definition.interface
    facts = {
        "Runs on the host, as you, with no sandbox": shlex.join(definition.process),
        "Image": image,
        "Command": shlex.join((*(definition.entrypoint or ()), *(definition.command or ()))),
        "Secrets": ", ".join(found[0] for value in definition.env.values() for found in REFERENCE.finditer(value)),
        "Variables": shlex.join(f"{name}={value}" for name, value in definition.env.items()),
        "Health check": shlex.join(definition.readiness.command),
        "Mounts": ", ".join(definition.mounts),
        "Volume": interface.volume and f"{interface.volume}, at {interface.mountpoint}",
        "Networks": ", ".join(definition.networks),
        "Answers to": ", ".join(sidecar.hosts),
        "Warning": warning,
    }
    lines = (f"  {label}: {' '.join(value.split())}" for label, value in facts.items() if value)
    return "\n".join([f"{sidecar.name} ({definition.lifecycle}), from {sidecar.file}", *lines])


def record_consent(caller: Caller, sidecar: SidecarDefinitionFile, *, approves: bool) -> None:
    """Record that the caller approves a sidecar's definition, or takes that approval back."""
    caller.must_be_owner("approve a sidecar")
    digest = sidecar.digest if approves else None
    shown = Text.of(describe_grants(sidecar)) if approves else None
    approval = SidecarApprovalChanged(name=sidecar.name, project=project_of(sidecar), digest=digest, grants=shown)
    caller.log.append(AppendRequest([approval], caller.by))
