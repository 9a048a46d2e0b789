"""Where an instance keeps each thing."""

import fcntl
import os
import socket
import sys
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from fleetlog.actors.host import runtime_folder
from fleetlog.events.log.file import SqliteEventLog
from fleetlog.events.log.masking import SecretMasker

# Every process of a fleet, down to an agent's tools, inherits this variable. Its value is the instance's id.
FLEET_MARK = "FLEETLOG_FLEET"
# The names in an instance's folder that Fleetlog knows: what it writes there, and what it reads.
GENERATED = ("data", "work", "backups", "volumes")
OPERATORS_OWN = (
    "fleet.toml",
    ".env",
    ".gitignore",
    "CLAUDE.md",
    "CLAUDE.local.md",
    "vault",
    "agents",
    "skills",
    ".agents",
    ".swarmforge",
)


class Instance:
    """The folder of one fleet, and the paths of its files and sockets."""

    def __init__(self, root: Path, head_root: Path | None = None) -> None:
        """Work out the paths. On a joined node `root` holds only work, and `head_root` is the head node's folder."""
        self.root = root.expanduser().resolve()
        self.head_root = head_root or self.root
        self.id = sha256(os.fsencode(self.root)).hexdigest()[:12]
        self.settings_file = self.root / "fleet.toml"
        self.env_file = self.root / ".env"
        self.vault = self.root / "vault"
        self.backups = self.root / "backups"
        self.worktrees = self.root / "work/_tasks"
        self.trash = self.root / "work/_trash"
        self.workdir_snapshots = self.root / "work/_snapshots"
        self.data = self.root / "data"
        self.log_file = self.data / "log.db"
        self.views_file = self.data / "projections.duckdb"
        self.views_lock = self.data / "projections.lock"
        self.transcripts_lock = self.data / "transcripts.lock"
        self.fleet_lock = self.data / "fleet.lock"
        self.output_file = self.data / "fleet.log"
        self.log_lock = self.data / "log.db.lock"
        self.last_root_file = self.data / "root.path"  # names the folder that the instance was last opened in
        self._runtime_pointer = self.data / "runtime.path"

    @property
    def runtime(self) -> Path:
        """The folder of what only a running fleet has: its sockets, its keys, and its runs' scratch space."""
        return runtime_folder.find_parent(self._runtime_pointer) / self.id

    @property
    def bell_socket(self) -> Path:
        return self.runtime / "bell"

    @property
    def live_socket(self) -> Path:
        return self.runtime / "live"

    @property
    def deltas_socket(self) -> Path:
        return self.runtime / "deltas"

    @property
    def views_socket(self) -> Path:
        return self.runtime / "views"

    @property
    def linear_nudge(self) -> Path:
        return self.runtime / "linear.nudge"

    @property
    def processes_file(self) -> Path:
        return self.runtime / "processes.json"

    @property
    def faults_file(self) -> Path:
        return self.runtime / "faults.json"

    @property
    def head_output_file(self) -> Path:
        """The output of the process that holds Ray, whose last line says why it ended."""
        return self.runtime / "head.out"

    @property
    def pulses(self) -> Path:
        return self.runtime / "pulses"

    @property
    def command(self) -> list[str]:
        """The command line of `fleetlog` on this instance, however it was installed and whatever the PATH is."""
        return [sys.executable, "-P", "-m", "fleetlog.cli", "--root", str(self.root)]

    def exists(self) -> bool:
        return self.settings_file.exists()

    def is_too_wide(self, folder: Path) -> bool:
        """Say whether a folder is too broad to be a work directory unasked: it holds the home, or is the instance."""
        real = folder.resolve()
        return Path.home().resolve().is_relative_to(real) or real == self.root

    def is_in_data_or_vault(self, path: Path) -> bool:
        """Say whether a path is in `data/` or the vault."""
        return any(path.resolve().is_relative_to(folder.resolve()) for folder in (self.data, self.vault))

    @property
    def protected_paths(self) -> tuple[Path, ...]:
        """The paths to hide from an agent: those that it could lift its own limits with, and other agents' files."""
        prompts = (
            self.root / name for name in ("agents", "CLAUDE.md", "CLAUDE.local.md", ".agents", "work", "volumes")
        )
        return (self.settings_file, self.env_file, self.data, self.backups, self.vault, self.runtime.parent, *prompts)

    def volume(self, name: str) -> Path:
        """Return the folder of a sidecar's named volume, and create it if need be."""
        folder = self.root / "volumes" / name.lower()
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def caches(self, agent: str) -> Path:
        """Return the folder in which an agent's sandbox keeps its package caches."""
        return self.data / "caches" / agent

    def mcp_logins(self, agent: str) -> Path:
        """Return the folder of an agent's OAuth tokens for MCP servers. No sandbox or backup has it."""
        return self.data / "mcp-logins" / agent

    def agent_vault(self, agent: str) -> Path:
        return self.vault / "Agents" / agent

    def workdir(self, agent: str, configured: str | None) -> Path:
        """Return an agent's work directory. A relative setting counts from the instance."""
        return self.root / (Path(configured).expanduser() if configured else Path("work", agent))

    def foreign_entries(self) -> list[str]:
        """Return the names in the folder that are no part of an instance."""
        known = (*GENERATED, *OPERATORS_OWN, ".claude")
        return sorted(entry.name for entry in self.root.iterdir() if entry.name not in known)

    def make_private(self) -> None:
        """Close the instance to other users. In a folder that also holds other things, close only its own parts."""
        (self.root / "work").mkdir(mode=0o700, parents=True, exist_ok=True)
        entries = list(self.root.iterdir())
        own = [entry for entry in entries if entry.name in (*GENERATED, *OPERATORS_OWN) and not entry.is_symlink()]
        for path in own if set(self.foreign_entries()) - {".git"} else (*own, self.root):
            if (found := path.stat()).st_uid == os.getuid() and found.st_mode & 0o077:
                path.chmod(found.st_mode & 0o7700)

    def open_log(self, masker: SecretMasker) -> SqliteEventLog:
        self.data.mkdir(mode=0o700, exist_ok=True)
        return SqliteEventLog(self.log_file, masker, on_append=self._signal_append)

    def _signal_append(self) -> None:
        # Failure is harmless: nothing listens while the fleet is down, and the log actor also polls each second.
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as bell, suppress(OSError):
            bell.sendto(b"!", socket.MSG_DONTWAIT, str(self.bell_socket))

    def is_running(self) -> bool:
        """Say whether a supervisor holds the fleet's lock."""
        try:
            with self.fleet_lock.open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def make_runtime_folder(self) -> None:
        runtime_folder.make_parent(self._runtime_pointer)
        self.runtime.mkdir(mode=0o700, exist_ok=True)
