"""A sidecar's definition, in the format of Swarmforge's tongs, with `process` added."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from fnmatch import fnmatchcase
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from fleetlog.actors.instance.assets.layers import AssetLayer, entries
from fleetlog.actors.instance.assets.reading import NAME, Fault, checked, mapping_in
from fleetlog.actors.instance.secrets import VARIABLE
from fleetlog.events.duration import Duration
from fleetlog.events.errors import Refused
from fleetlog.events.settings import OWN_SERVER

SECRET_FIFO, ENGINE_SOCKET = Path("/run/swarmforge/secret-env"), Path("/var/run/docker.sock")
_HOST = re.compile(r"[a-z0-9]([a-z0-9_.-]{0,250}[a-z0-9])?", re.IGNORECASE)
_MOUNT = re.compile(r"(?P<word>workspace|docker-socket)(?::(?P<target>/[^\s:]*))?(?::(?P<mode>ro|rw))?", re.IGNORECASE)
_IN_USE = (SECRET_FIFO, *map(Path, ("/bin/sh", "/usr/bin", "/etc/hosts", "/proc", "/dev")))


class SidecarInterface(Struct, frozen=True):
    kind: Literal["mcp", "port", "volume", "none"] | None = None
    transport: Literal["http"] = "http"
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    name: str | None = None
    path: str = "/mcp"
    aliases: tuple[str, ...] = ()
    volume: str | None = None
    mountpoint: str | None = None


class ReadinessProbe(Struct, frozen=True):
    mode: Literal["tcp", "healthcheck", "none"] | None = None
    command: tuple[str, ...] = ()
    timeout: str = "30s"

    @property
    def patience(self) -> timedelta:
        typed = self.timeout.strip().lower()
        number = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?(ms)?", typed)
        return timedelta(seconds=float(number[1]) / (1000 if number[2] else 1)) if number else Duration.parse(typed)


class ResourceLimits(Struct, frozen=True):
    memory: Annotated[str, Meta(pattern=r"^\d+(\.\d+)?[bkmgBKMG]?[bB]?$")] | None = None


class ContainerSpec(Struct, frozen=True, kw_only=True):
    """What a sidecar and a worker of the broker have in common."""

    description: str = ""
    image: Annotated[str, Meta(pattern=r"^[^\s-]\S*$")] | None = None
    entrypoint: tuple[str, ...] | None = None
    command: tuple[str, ...] | None = None
    env: dict[str, str] = field(default_factory=dict)
    mounts: tuple[str, ...] = ()
    resources: ResourceLimits = ResourceLimits()
    networks: tuple[str, ...] = ()

    def command_line(self, entrypoint: Sequence[str], command: Sequence[str]) -> list[str]:
        """Given the image's own two. As in Docker, another entrypoint drops the image's command."""
        usual = command if self.entrypoint is None else ()
        found = [*(entrypoint if self.entrypoint is None else self.entrypoint), *(self.command or usual)]
        if not found:
            raise Refused(f"The image {self.image} has no command of its own. Give it a `command`.")
        return found

    def mounted(self) -> list[tuple[str, Path, bool]]:
        """Each magic word, where it is seen, and whether it can be written."""
        usual = {"workspace": "/workspace", "docker-socket": str(ENGINE_SOCKET)}
        found = (match for typed in self.mounts if (match := _MOUNT.fullmatch(typed.strip())))
        return [
            (word := m["word"].lower(), _plain(m["target"] or usual[word]), (m["mode"] or "").lower() != "ro")
            for m in found
        ]

    def faults(self) -> Iterator[Fault]:
        for typed in self.mounts:
            if not (found := _MOUNT.fullmatch(typed.strip())) or (found["target"] and found["word"] != "workspace"):
                yield (
                    "mounts",
                    f"has {typed[:80]!r}. Write workspace[:/target][:ro] or docker-socket, and no host path.",
                )
        taken = list(_IN_USE)
        for _, target, _ in self.mounted():
            if clash := next((each for each in taken if _overlap(target, each)), None):
                yield "mounts", f"has the target {target}, which overlaps {clash}. Choose another."
            taken.append(target)
        yield from (
            ("env", f"has {name[:40]!r}, which is no variable's name.")
            for name in self.env
            if not VARIABLE.fullmatch(name)
        )
        yield from (
            ("networks", f"has {name[:40]!r}, which is no network's name.")
            for name in self.networks
            if not _HOST.fullmatch(name)
        )
        if "${secret:" in " ".join((*(self.entrypoint or ()), *(self.command or ()))):
            yield "command", "has a secret, which would be on a command line. Put it in env."


class SidecarDefinition(ContainerSpec, frozen=True, kw_only=True):
    lifecycle: Literal["session", "shared"] | None = None
    process: tuple[str, ...] = ()  # in place of an image: a program on the host
    interface: SidecarInterface = SidecarInterface()
    aliases: tuple[str, ...] = ()
    readiness: ReadinessProbe = ReadinessProbe()
    disable: bool = False

    @property
    def listens(self) -> bool:
        return self.interface.kind in ("mcp", "port")

    def faults(self) -> Iterator[Fault]:
        if self.disable:
            return
        yield from super().faults()
        if not self.lifecycle:
            yield "lifecycle", "is missing. Write session or shared."
        if bool(self.image) == bool(self.process):
            yield "image", "or process is needed, and not both."
        if self.process and (self.entrypoint or self.command or self.networks or self.resources.memory or self.mounts):
            yield "process", "runs on the host, so it takes no entrypoint, command, mounts, networks or resources."
        if "${secret:" in " ".join(self.process):
            yield "process", "has a secret, which would be on a command line. Put it in env."
        if self.lifecycle == "shared" and any(word == "workspace" for word, _, _ in self.mounted()):
            yield "mounts", "has the workspace, which a shared sidecar would show to every run. Make it a session one."
        yield from self._interface_faults()
        yield from self._readiness_faults()

    def _interface_faults(self) -> Iterator[Fault]:
        face = self.interface
        needs = {"mcp": ["name"], "volume": ["volume", "mountpoint"]}.get(face.kind or "", [])
        needs += ["port"] * (self.listens and not self.process) + ["kind"]
        yield from ((f"interface.{name}", "is missing.") for name in needs if not getattr(face, name))
        if face.name and (not re.fullmatch(r"[A-Za-z0-9][\w-]{0,39}", face.name, re.ASCII) or face.name == OWN_SERVER):
            yield "interface.name", f'can have 40 letters, digits, - and _, and cannot be "{OWN_SERVER}".'
        if not re.fullmatch(r"/[\w./~%-]*", face.path, re.ASCII):
            yield "interface.path", "must be a path that starts with /."
        for alias in (*face.aliases, *self.aliases):
            if not self.listens or not _HOST.fullmatch(alias):
                yield (
                    "interface.aliases",
                    f"has {alias[:80]!r}. Only an mcp or a port sidecar has aliases, which are DNS names.",
                )
        if face.volume and not NAME.fullmatch(face.volume.lower()):
            yield "interface.volume", "is a name, of letters, digits and _ . - characters."
        point = face.mountpoint
        if point and (not re.fullmatch(r"/\S+", point) or any(_overlap(_plain(point), each) for each in _IN_USE)):
            yield "interface.mountpoint", "must be an absolute path that the system does not use."

    def _readiness_faults(self) -> Iterator[Fault]:
        ready = self.readiness
        if self.interface.kind and not self.listens and ready.mode in (None, "tcp"):
            yield "readiness.mode", "must be healthcheck or none, since there is no port to probe."
        if ready.mode == "healthcheck" and not ready.command:
            yield "readiness.command", "is missing."
        try:
            _ = ready.patience
        except ValueError:
            yield "readiness.timeout", "is no duration. Write it as 30s, 500ms or 2m."


class Sidecar(Struct, frozen=True):
    name: str
    layer: AssetLayer
    file: Path
    definition: SidecarDefinition

    @property
    def spelled(self) -> bytes:
        return msgspec.json.encode(self.definition, order="sorted")

    @property
    def digest(self) -> str:
        """Of what it says, so that a comment or other line ends change nothing."""
        return sha256(self.spelled).hexdigest()

    @property
    def hosts(self) -> list[str]:
        """The names that it answers to, its own first."""
        face = self.definition.interface
        own = face.name if face.kind == "mcp" and face.name else self.name
        return [name.lower() for name in (own, *face.aliases, *self.definition.aliases)] * self.definition.listens


def survey(layers: Sequence[AssetLayer], patterns: Sequence[str] = ("*",)) -> tuple[list[Sidecar], list[str]]:
    """Those that count, and what is wrong with the others."""
    found, problems = list[Sidecar](), list[str]()
    for name, (layer, file) in entries(layers, "tongs", "*.[Yy][Aa][Mm][Ll]", "*.[Yy][Mm][Ll]").items():
        try:
            if not any(fnmatchcase(name, pattern.lower()) for pattern in patterns):
                continue
            if not NAME.fullmatch(name):
                raise Refused(f"{file}: its name can have letters, digits and _ . - characters. Rename it.")
            if not (
                definition := checked(file, mapping_in(file, as_text=True), SidecarDefinition, SidecarDefinition.faults)
            ).disable:
                found.append(Sidecar(name, layer, file, definition))
        except Refused as refusal:
            problems.append(str(refusal))
    claimed: Mapping[str, int] = Counter(host for each in found for host in set(each.hosts))
    for host in (host for host, count in claimed.items() if count > 1):
        files = " and ".join(str(each.file) for each in found if host in each.hosts)
        problems.append(f"{files}: interface.aliases or the names clash on {host}. Give each its own.")
    return found, problems


def _plain(typed: str) -> Path:
    return Path(posixpath.normpath(f"/{typed.lstrip('/')}"))


def _overlap(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)
