"""Tests an agent's sandbox by running its tools, interpreter and CLI inside and outside it. No model is called."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from msgspec.structs import replace

from fleetlog.actors.agent.environment.home import SandboxHome
from fleetlog.actors.agent.environment.sandbox_builder import must_be_available
from fleetlog.actors.agent.environment.trial import trial_sandbox
from fleetlog.actors.agent.runners.program import run_script
from fleetlog.actors.agent.runners.protocol import CancelToken, RunRequest
from fleetlog.actors.agent.runners.registry import runner_of
from fleetlog.actors.host.git import enclosing_repository
from fleetlog.actors.host.sandbox.home.tools import venvs_in
from fleetlog.actors.host.sandbox.path_policy import SYSTEM
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.findings import DoctorFinding
from fleetlog.events.errors import Refused
from fleetlog.events.rules.fleet.models import chain_for
from fleetlog.events.text import first_few

# Only these are started, since asking an unknown program for its version may do anything.
_TOOLS = (
    *(f"{name} --version" for name in ("git", "python", "python3", "pip", "uv", "pipx", "poetry", "conda")),
    *(f"{name} --version" for name in ("node", "npm", "pnpm", "yarn", "bun", "deno", "cargo", "rustc", "ruby")),
    *(f"{name} --version" for name in ("java", "cc", "make", "pre-commit")),
    *("git-lfs version", "go version", "pnpm store path"),
)
# Without these, version managers would download what is missing, or check for updates.
_OFFLINE = {
    "RUSTUP_AUTO_INSTALL": "0",
    "COREPACK_ENABLE_NETWORK": "0",
    "GOTOOLCHAIN": "local",
    "MISE_OFFLINE": "1",
    "DENO_NO_UPDATE_CHECK": "1",
}
_TIMEOUT = timedelta(minutes=2)
_MAX_NAMED = 8


def check_sandbox(caller: Caller, agent: str) -> Iterator[DoctorFinding]:
    """Yield one finding for an agent's sandbox, and one for each difference and each thing that it leaves out."""
    agent_settings = caller.settings.agents[agent]
    name = f"{agent}: sandbox"
    if agent_settings.sandbox == "none":
        yield DoctorFinding(name, True, "It has none, and can read what you can.")
        return
    try:
        must_be_available(caller.settings, agent_settings, agent)
        found: dict[str, DoctorFinding] = {}
        for runner in dict.fromkeys(backend.runner for backend in chain_for(caller.settings, agent_settings)):
            bare = replace(agent_settings, runner=runner, sidecars=())
            with trial_sandbox(caller, agent, bare, _project(caller, agent), mode="plan") as request:
                home = SandboxHome.of(caller.instance, bare, runner_of(runner, bare.command), request, request.scratch)
                comparison = _SandboxHostComparison(agent, request, home)
                for each in comparison.findings(has_tools=not found):
                    found.setdefault(each.check, each)  # faults come first, and hide a remark on the same path
        yield from found.values()
    except (Refused, OSError) as fault:
        yield DoctorFinding(name, False, str(fault))


def _project(caller: Caller, agent: str) -> Path:
    """Return the agent's work directory or, if none is configured, the repository in which `doctor` was run."""
    configured = caller.settings.agents[agent].workdir
    here = enclosing_repository(caller.principal.cwd) if caller.principal.cwd and not configured else None
    if here and not Path.home().resolve().is_relative_to(here) and not caller.instance.root.is_relative_to(here):
        return here
    folder = caller.instance.workdir(agent, configured)
    if not configured:
        folder.mkdir(parents=True, exist_ok=True)
    elif not folder.is_dir():
        raise Refused(f"It cannot be tried without its work directory, {folder}.")
    return folder


@dataclass(frozen=True)
class _SandboxHostComparison:
    """A comparison of the same commands in one sandbox and in the operator's own environment."""

    agent: str
    request: RunRequest
    home: SandboxHome

    def findings(self, *, has_tools: bool) -> Iterator[DoctorFinding]:
        agent_settings = self.home.agent_settings
        if has_tools:
            differences = (
                []
                if agent_settings.sandbox == "container"
                else [*self._check_tools(), *self._check_path(), *self._check_interpreters()]
            )
            self._run_inside(["true"])
            detail = (
                "Its container starts."
                if agent_settings.sandbox == "container"
                else "Its tools are as they are outside."
            )
            yield DoctorFinding(f"{self.agent}: sandbox", True, "It starts." if differences else detail)
            yield from differences
        yield from self._check_cli()
        yield from self._left_out()

    def _check_tools(self) -> Iterator[DoctorFinding]:
        commands = [each for each in _TOOLS if self._is_the_operators(each.split()[0])]
        for command, inside in zip(commands, self._run_inside(commands), strict=True):
            if (outside := self._run_outside(command)) and outside != inside[1]:
                name = command.split()[0]
                detail = f"`{command}` gives “{outside}” outside, and “{inside[1]}” inside."
                yield self._fault(name, f"{detail} {self._hint_for(name)}")

    def _check_path(self) -> Iterator[DoctorFinding]:
        """Check that each program on the PATH can run inside, and that a login shell keeps the PATH."""
        folders = [Path(each) for each in self.request.env.get("PATH", "").split(os.pathsep) if each.startswith("/")]
        for folder in dict.fromkeys(each for each in folders if SYSTEM.isdisjoint((each, *each.parents))):
            programs = [each for each in _programs_in(folder) if not self.home.path_policy.can_redirect(each)]
            tests = [
                " && ".join(f"test -x {shlex.quote(str(part))}" for part in _files_needed(each)) for each in programs
            ]
            lost = [each.name for each, (ok, _) in zip(programs, self._run_inside(tests), strict=True) if not ok]
            if lost:
                detail = f"Of the programs in {folder}, these cannot run inside: {first_few(lost, _MAX_NAMED)}."
                is_wide = self.home.view.is_too_wide(folder.resolve())
                fix = "Move them to a folder such as ~/bin." if is_wide else self._hint_for(str(folder / lost[0]))
                yield self._fault(str(folder), f"{detail} {fix}")
        shell = self.request.env.get("SHELL") or "/bin/sh"
        command = shlex.join([shell, "-lc", "printenv PATH"])
        [(_, path)] = self._run_inside([f"{command} | tail -n 1"])
        if missing := [str(each) for each in folders if str(each) not in path.split(os.pathsep)]:
            detail = f"A login shell inside drops {first_few(missing, _MAX_NAMED)} from the PATH."
            yield self._fault("login shell", f"{detail} Have your profile add to $PATH, and not replace it.")

    def _check_interpreters(self) -> Iterator[DoctorFinding]:
        """Check that the project's venvs start. An agent can write to them, so they are never run outside."""
        pythons = [venv / "bin/python" for venv in venvs_in(self.request.workdir) if (venv / "bin/python").exists()]
        results = self._run_inside([shlex.join([str(each), "-c", "import json"]) for each in pythons])
        for python, (ok, output) in zip(pythons, results, strict=True):
            if not ok:
                detail = f"{python} does not start inside ({output}), so uv would make that venv anew."
                yield self._fault("interpreter", f"{detail} {self._hint_for(str(python))}")

    def _check_cli(self) -> Iterator[DoctorFinding]:
        if not self.home.runner.traits.package:
            return
        runner = self.home.runner.name
        login = self.home.runner.login
        commands = [f"{runner} --version"]
        if login and login.status_command:
            commands.append(login.status_command)
        (starts, version), *status = self._run_inside(commands)
        if self.home.agent_settings.sandbox == "container" and not starts:
            yield self._fault(f"{runner} inside", f"Its image cannot start {runner}. Run `fleetlog image build`.")
        elif not starts and self._run_outside(commands[0]):
            yield self._fault(f"{runner} inside", f"It fails to start there: {version}. {self._hint_for(runner)}")
        elif login and status and not status[0][0] and self._run_outside(commands[1], self.request.env) is not None:
            yield self._fault(
                f"{runner} inside",
                "It is logged in outside and not inside, which has no keyring and no key from its settings. Run"
                f" `{login.login_command}`, or put the key in .env and grant it: {self._grant_command('NAME')}.",
            )

    def _left_out(self) -> Iterator[DoctorFinding]:
        view = self.home.view
        for path, problem in view.problems.items():
            yield DoctorFinding(
                f"{self.agent}: {self._short(path)}", True, f"It {problem}, so the sandbox leaves it out."
            )
        for path, source in view.needed.items():
            detail = f"{self._short(source)} names it, and the sandbox does not show it, since it is no program."
            yield DoctorFinding(
                f"{self.agent}: {self._short(path)}", True, f"{detail} {self._read_dirs_command(path)} shows it."
            )
        withheld = {each.file: each for each in view.withheld if not self.request.env.get(each.variable)}
        for each in (each for each in withheld.values() if each.variable != "NAME"):
            names = first_few(each.names, _MAX_NAMED)
            named = ", with the registry's name for NAME," if "_NAME_" in each.variable else ""
            detail = f"It is shown without {names}. To grant that, put {each.variable}{named} in .env and run"
            yield DoctorFinding(
                f"{self.agent}: {self._short(each.file)}", True, f"{detail} {self._grant_command(each.variable)}."
            )
        unnamed = (each for each in withheld.values() if each.variable == "NAME")
        if others := [f"{self._short(each.file)} ({first_few(each.names, _MAX_NAMED)})" for each in unnamed]:
            files = first_few(others, _MAX_NAMED)
            detail = f"To grant one, put it in .env and run {self._grant_command('NAME')}. Left out of {files}."
            yield DoctorFinding(f"{self.agent}: secrets", True, detail)

    def _run_inside(self, commands: Sequence[str]) -> list[tuple[bool, str]]:
        """Run commands in the sandbox's home, and return for each whether it succeeded and its first line."""
        lines = [f"export {name}={value}" for name, value in _OFFLINE.items()]
        lines += [
            f"said=$(cd; {each} 2>/dev/null) && ok=1 || {{ ok=0; said=$(cd; {{ {each}; }} 2>&1); }}\n"
            """printf '@@%s %s\\n' "$ok" "${said%%"\n"*}\""""
            for each in commands
        ]
        printed, ended = run_script(self.request, CancelToken(), "\n".join(lines), _TIMEOUT)
        results = [(line[2] == "1", line[4:].strip()) for line in printed.splitlines() if line.startswith("@@")]
        if len(results) != len(commands):
            raise Refused(f"It does not start: {ended.stderr or printed[-300:] or ended.how}")
        return results

    def _run_outside(self, command: str, env: Mapping[str, str] | None = None) -> str | None:
        """Run a command outside the sandbox, and return its first line, or None if it fails.

        It runs in the home, where no file of an agent's can select a version.
        """
        home = self.home.layout.home
        env = env or {**os.environ, **self.request.env, "HOME": str(home)}
        try:
            done = subprocess.run(
                command.split(),
                env={**env, **_OFFLINE},
                cwd=home,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_TIMEOUT.total_seconds(),
            )
        except (OSError, subprocess.TimeoutExpired):
            return None
        return None if done.returncode else done.stdout.decode(errors="replace").partition("\n")[0].strip()

    def _is_the_operators(self, program: str) -> bool:
        """Say whether a program is installed where the agent cannot have changed it."""
        found = shutil.which(program, path=self.request.env.get("PATH"))
        return bool(found) and not self.home.path_policy.can_redirect(Path(str(found)).absolute())

    def _hint_for(self, program: str) -> str:
        file = Path(shutil.which(program, path=self.request.env.get("PATH")) or program)
        folder = _files_needed(file)[-1].resolve().parent
        if folder.name == "bin" and not self.home.view.is_too_wide(folder.parent):
            folder = folder.parent
        command = self._read_dirs_command(folder)
        return f"Show it the folder that it needs, as with {command}, or grant a variable in its env."

    def _read_dirs_command(self, folder: Path) -> str:
        folders = ", ".join(f'"{each}"' for each in (*self.home.agent_settings.read_dirs, self._short(folder)))
        return f"`fleetlog config set agents.{self.agent}.read_dirs {shlex.quote(f'[{folders}]')}`"

    def _grant_command(self, variable: str) -> str:
        return f"`fleetlog config set agents.{self.agent}.env.{variable} '${{{variable}}}'`"

    def _short(self, path: Path) -> str:
        home = self.home.layout.home
        return f"~/{path.relative_to(home)}" if home in path.parents else str(path)

    def _fault(self, subject: str, detail: str) -> DoctorFinding:
        return DoctorFinding(f"{self.agent}: {subject}", False, detail)


def _programs_in(folder: Path) -> list[Path]:
    """Return the programs in a folder that can run outside the sandbox."""
    try:
        files = sorted(each for each in folder.iterdir() if each.is_file())
    except OSError:
        return []
    return [each for each in files if all(os.access(part, os.X_OK) for part in _files_needed(each))]


def _files_needed(program: Path) -> list[Path]:
    """Return a program, and the interpreter that its first line names unless that is a system one."""
    try:
        with program.open("rb") as file:
            line = file.readline(256)
    except OSError:
        return [program]
    words = line[2:].split() if line.startswith(b"#!") else []
    return [program, *(Path(os.fsdecode(word)) for word in words[:1] if not word.startswith((b"/usr/", b"/bin/")))]
