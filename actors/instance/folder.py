"""Where an instance keeps each thing."""

import fcntl
import os
import socket
import sys
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from fleetlog.events.errors import Refused
from fleetlog.events.log.file import LogFile
from fleetlog.events.log.masking import SecretMasker

# Every process of a fleet, down to an agent's tools, inherits this variable. Its value is the instance's id.
FLEET_MARK = "FLEETLOG_FLEET"


class Instance:
    def __init__(self, root: Path, head_root: Path | None = None) -> None:
        """A joined node has a folder of its own, which holds only work."""
        self.root = root.expanduser().resolve()
        self.head_root = head_root or self.root
        self.id = sha256(os.fsencode(self.root)).hexdigest()[:12]
        self.settings_file = self.root / "fleet.toml"
        self.env_file = self.root / ".env"
        self.vault = self.root / "vault"
        self.backups = self.root / "backups"
        self.data = self.root / "data"
        self.log_file = self.data / "log.db"
        self.views_file = self.data / "projections.duckdb"
        self.views_lock = self.data / "projections.lock"
        self.fleet_lock = self.data / "fleet.lock"
        self.output_file = self.data / "fleet.log"
        # A socket's path stops at 107 bytes, and every process must agree on it whatever its TMPDIR.
        self.runtime = Path(f"/tmp/fleetlog-{os.getuid()}") / self.id
        self.bell_socket = self.runtime / "bell"
        self.live_socket = self.runtime / "live"
        self.views_socket = self.runtime / "views"
        self.linear_nudge = self.runtime / "linear.nudge"
        self.processes_file = self.runtime / "processes.json"

    @property
    def command(self) -> list[str]:
        """`fleetlog` on this instance, however it was installed and whatever the PATH is."""
        return [sys.executable, "-P", "-m", "fleetlog.cli", "--root", str(self.root)]

    def exists(self) -> bool:
        return self.settings_file.exists()

    def keeps(self, path: Path) -> bool:
        """Whether a path is in `data/` or the vault."""
        return any(path.resolve().is_relative_to(folder.resolve()) for folder in (self.data, self.vault))

    @property
    def own_files(self) -> tuple[Path, ...]:
        """What an agent could lift its own limits with, and the other agents' files."""
        prompts = (
            self.root / name for name in ("agents", "CLAUDE.md", "CLAUDE.local.md", ".agents", "work", "volumes")
        )
        return (self.settings_file, self.env_file, self.data, self.backups, self.vault, self.runtime.parent, *prompts)

    def volume(self, name: str) -> Path:
        (folder := self.root / "volumes" / name.lower()).mkdir(parents=True, exist_ok=True)
        return folder

    def caches(self, agent: str) -> Path:
        """Where an agent's sandbox keeps its package caches."""
        return self.data / "caches" / agent

    def agent_vault(self, agent: str) -> Path:
        return self.vault / "Agents" / agent

    def workdir(self, agent: str, configured: str | None) -> Path:
        """A relative setting counts from the instance."""
        return self.root / (Path(configured).expanduser() if configured else Path("work", agent))

    def open_log(self, masker: SecretMasker) -> LogFile:
        self.data.mkdir(mode=0o700, exist_ok=True)
        return LogFile(self.log_file, masker, on_append=self._ring)

    def _ring(self) -> None:
        # Nobody hears it while the fleet is down, and the log actor also looks by itself each second.
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as bell, suppress(OSError):
            bell.sendto(b"!", socket.MSG_DONTWAIT, str(self.bell_socket))

    def is_running(self) -> bool:
        """Whether a supervisor holds the fleet's lock."""
        try:
            with self.fleet_lock.open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def make_runtime_folder(self) -> None:
        self.runtime.parent.mkdir(mode=0o700, exist_ok=True)
        self.check_runtime_folder()
        self.runtime.mkdir(mode=0o700, exist_ok=True)

    def check_runtime_folder(self) -> None:
        """Anyone can create a folder in /tmp, so what is found there is trusted only if it is this user's alone."""
        with suppress(FileNotFoundError):
            found = self.runtime.parent.lstat()
            if found.st_uid != os.getuid() or found.st_mode & 0o077:
                raise Refused(f"{self.runtime.parent} must belong to you alone (mode 700). Remove it, and try again.")
