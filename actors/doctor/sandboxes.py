"""Tries an agent's sandbox: its tools, its project's interpreter and its CLI, inside and outside. No model is asked."""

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
from fleetlog.actors.agent.environment.trial import trial_sandbox
from fleetlog.actors.agent.runners.program import run_script
from fleetlog.actors.agent.runners.protocol import CancelToken, RunRequest
from fleetlog.actors.agent.runners.registry import RUNNERS
from fleetlog.actors.host.git import repository_around
from fleetlog.actors.host.sandbox.availability import sandbox_problem
from fleetlog.actors.host.sandbox.home.tools import venvs_in
from fleetlog.actors.host.sandbox.path_policy import SYSTEM
from fleetlog.actors.instance.workloads import engine_of
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.findings import Finding
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.events.errors import Refused
from fleetlog.events.rules.fleet.models import chain_for

# Only these are started, since asking an unknown program for its version may do anything.
_TOOLS = (
    *(f"{name} --version" for name in ("git", "python", "python3", "pip", "uv", "pipx", "poetry", "conda")),
    *(f"{name} --version" for name in ("node", "npm", "pnpm", "yarn", "bun", "deno", "cargo", "rustc", "ruby")),
    *(f"{name} --version" for name in ("java", "cc", "make", "pre-commit")),
    *("git-lfs version", "go version", "pnpm store path"),
)
# Version managers would fetch what is missing, or news of a release.
_OFFLINE = {
    "RUSTUP_AUTO_INSTALL": "0",
    "COREPACK_ENABLE_NETWORK": "0",
    "GOTOOLCHAIN": "local",
    "MISE_OFFLINE": "1",
    "DENO_NO_UPDATE_CHECK": "1",
}
_PATIENCE = timedelta(minutes=2)
_MOST_NAMED = 8


def examine_sandbox(caller: Caller, agent: str) -> Iterator[Finding]:
    """One finding for the sandbox, and one more for each difference and each thing that it leaves out."""
    own, name = caller.settings.agents[agent], f"{agent}: sandbox"
    if own.sandbox == "none":
        yield Finding(name, True, "It has none, and can read what you can.")
        return
    try:
        if own.sandbox == "container":
            _must_have_image(caller, own.image or caller.settings.containers.image)
        elif problem := sandbox_problem(agent):
            raise Refused(problem)
        found: dict[str, Finding] = {}
        for runner in dict.fromkeys(backend.runner for backend in chain_for(caller.settings, own)):
            bare = replace(own, runner=runner, sidecars=())
            with trial_sandbox(caller, agent, bare, _project(caller, agent), mode="plan") as request:
                home = SandboxHome.of(caller.instance, bare, RUNNERS[runner], request, request.scratch)
                comparison = _SandboxComparison(agent, request, home)
                for each in comparison.findings(has_tools=not found):
                    found.setdefault(each.check, each)  # a fault comes before a remark on the same path
        yield from found.values()
    except (Refused, OSError) as fault:
        yield Finding(name, False, str(fault))


def _must_have_image(fleet: OpenInstance, image: str) -> None:
    try:
        engine_of(fleet.settings).start_of(image, pulls=False)
    except Refused as refusal:
        raise Refused(f"{refusal} `fleetlog image build` makes the usual image.") from None


def _project(caller: Caller, agent: str) -> Path:
    """The agent's work directory or, if it has only the usual one, the repository in which `doctor` was typed."""
    configured = caller.settings.agents[agent].workdir
    here = repository_around(caller.principal.cwd) if caller.principal.cwd and not configured else None
    if here and not Path.home().resolve().is_relative_to(here) and not caller.instance.root.is_relative_to(here):
        return here
    folder = caller.instance.workdir(agent, configured)
    if not configured:
        folder.mkdir(parents=True, exist_ok=True)
    elif not folder.is_dir():
        raise Refused(f"It cannot be tried without its work directory, {folder}.")
    return folder


@dataclass(frozen=True)
class _SandboxComparison:
    """The same commands in one sandbox and in the operator's own environment."""

    agent: str
    request: RunRequest
    home: SandboxHome

    def findings(self, *, has_tools: bool) -> Iterator[Finding]:
        own = self.home.own
        if has_tools:
            differences = [] if own.sandbox == "container" else [*self._tools(), *self._path(), *self._interpreters()]
            self._inside(["true"])
            told = "Its container starts." if own.sandbox == "container" else "Its tools are as they are outside."
            yield Finding(f"{self.agent}: sandbox", True, "It starts." if differences else told)
            yield from differences
        yield from self._cli()
        yield from self._left_out()

    def _tools(self) -> Iterator[Finding]:
        commands = [each for each in _TOOLS if self._is_the_operators(each.split()[0])]
        for command, inside in zip(commands, self._inside(commands), strict=True):
            if (outside := self._outside(command)) and outside != inside[1]:
                name, told = command.split()[0], f"`{command}` gives “{outside}” outside, and “{inside[1]}” inside."
                yield self._fault(name, f"{told} {self._way_to_show(name)}")

    def _path(self) -> Iterator[Finding]:
        """Each program of the PATH must be there, with its interpreter, and a login shell must keep the PATH."""
        folders = [Path(each) for each in self.request.env.get("PATH", "").split(os.pathsep) if each.startswith("/")]
        for folder in dict.fromkeys(each for each in folders if SYSTEM.isdisjoint((each, *each.parents))):
            programs = [each for each in _programs_in(folder) if not self.home.path_policy.steers(each)]
            tests = [" && ".join(f"test -x {shlex.quote(str(part))}" for part in _needs(each)) for each in programs]
            if lost := [each.name for each, (ok, _) in zip(programs, self._inside(tests), strict=True) if not ok]:
                told = f"Of the programs in {folder}, these cannot run inside: {_some(lost)}."
                is_wide = self.home.view.is_too_wide(folder.resolve())
                fix = "Move them to a folder such as ~/bin." if is_wide else self._way_to_show(str(folder / lost[0]))
                yield self._fault(str(folder), f"{told} {fix}")
        shell = self.request.env.get("SHELL") or "/bin/sh"
        command = shlex.join([shell, "-lc", "printenv PATH"])
        [(_, path)] = self._inside([f"{command} | tail -n 1"])
        if missing := [str(each) for each in folders if str(each) not in path.split(os.pathsep)]:
            told = f"A login shell inside drops {_some(missing)} from the PATH."
            yield self._fault("login shell", f"{told} Have your profile add to $PATH, and not replace it.")

    def _interpreters(self) -> Iterator[Finding]:
        """An agent can write a project's venv, so that is started only inside."""
        pythons = [venv / "bin/python" for venv in venvs_in(self.request.workdir) if (venv / "bin/python").exists()]
        results = self._inside([shlex.join([str(each), "-c", "import json"]) for each in pythons])
        for python, (ok, said) in zip(pythons, results, strict=True):
            if not ok:
                told = f"{python} does not start inside ({said}), so uv would make that venv anew."
                yield self._fault("interpreter", f"{told} {self._way_to_show(str(python))}")

    def _cli(self) -> Iterator[Finding]:
        if not self.home.runner.traits.package:
            return
        runner, login = self.home.runner.name, self.home.runner.login
        commands = [f"{runner} --version", *([login.status_command] if login and login.status_command else [])]
        (starts, version), *status = self._inside(commands)
        if self.home.own.sandbox == "container" and not starts:
            yield self._fault(f"{runner} inside", f"Its image cannot start {runner}. Run `fleetlog image build`.")
        elif not starts and self._outside(commands[0]):
            yield self._fault(f"{runner} inside", f"It fails to start there: {version}. {self._way_to_show(runner)}")
        elif login and status and not status[0][0] and self._outside(commands[1], self.request.env) is not None:
            yield self._fault(
                f"{runner} inside",
                "It is logged in outside and not inside, which has no keyring and no key from its settings. Run"
                f" `{login.login_command}`, or put the key in .env and grant it: {self._grant('NAME')}.",
            )

    def _left_out(self) -> Iterator[Finding]:
        view = self.home.view
        for path, problem in view.problems.items():
            yield Finding(f"{self.agent}: {self._short(path)}", True, f"It {problem}, so the sandbox leaves it out.")
        for path, source in view.needed.items():
            told = f"{self._short(source)} names it, and the sandbox does not show it, since it is no program."
            yield Finding(f"{self.agent}: {self._short(path)}", True, f"{told} {self._read_dirs(path)} shows it.")
        withheld = {each.file: each for each in view.withheld if not self.request.env.get(each.variable)}
        for each in (each for each in withheld.values() if each.variable != "NAME"):
            told = f"It is shown without {_some(each.names)}. To grant that, put {each.variable} in .env and run"
            yield Finding(f"{self.agent}: {self._short(each.file)}", True, f"{told} {self._grant(each.variable)}.")
        if others := [f"{self._short(e.file)} ({_some(e.names)})" for e in withheld.values() if e.variable == "NAME"]:
            told = f"To grant one, put it in .env and run {self._grant('NAME')}. Left out of {_some(others)}."
            yield Finding(f"{self.agent}: secrets", True, told)

    def _inside(self, commands: Sequence[str]) -> list[tuple[bool, str]]:
        """Whether each command succeeds, with its first line. As outside, it runs in the home."""
        lines = [f"export {name}={value}" for name, value in _OFFLINE.items()]
        lines += [
            f"said=$(cd; {each} 2>/dev/null) && ok=1 || {{ ok=0; said=$(cd; {{ {each}; }} 2>&1); }}\n"
            """printf '@@%s %s\\n' "$ok" "${said%%"\n"*}\""""
            for each in commands
        ]
        printed, ended = run_script(self.request, CancelToken(), "\n".join(lines), _PATIENCE)
        results = [(line[2] == "1", line[4:].strip()) for line in printed.splitlines() if line.startswith("@@")]
        if len(results) != len(commands):
            raise Refused(f"It does not start: {ended.stderr or printed[-300:] or ended.how}")
        return results

    def _outside(self, command: str, env: Mapping[str, str] | None = None) -> str | None:
        """The first line of a command that succeeds. It runs in the home, where no agent's file chooses a version."""
        home = self.home.places.home
        env = env or {**os.environ, **self.request.env, "HOME": str(home)}
        try:
            done = subprocess.run(
                command.split(),
                env={**env, **_OFFLINE},
                cwd=home,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_PATIENCE.total_seconds(),
            )
        except (OSError, subprocess.TimeoutExpired):
            return None
        return None if done.returncode else done.stdout.decode(errors="replace").partition("\n")[0].strip()

    def _is_the_operators(self, program: str) -> bool:
        """Whether it is installed where the agent cannot have changed it."""
        found = shutil.which(program, path=self.request.env.get("PATH"))
        return bool(found) and not self.home.path_policy.steers(Path(str(found)).absolute())

    def _way_to_show(self, program: str) -> str:
        file = Path(shutil.which(program, path=self.request.env.get("PATH")) or program)
        folder = _needs(file)[-1].resolve().parent
        folder = folder.parent if folder.name == "bin" and not self.home.view.is_too_wide(folder.parent) else folder
        return f"Show it the folder that it needs, as with {self._read_dirs(folder)}, or grant a variable in its env."

    def _read_dirs(self, folder: Path) -> str:
        folders = ", ".join(f'"{each}"' for each in (*self.home.own.read_dirs, self._short(folder)))
        return f"`fleetlog config set agents.{self.agent}.read_dirs {shlex.quote(f'[{folders}]')}`"

    def _grant(self, variable: str) -> str:
        return f"`fleetlog config set agents.{self.agent}.env.{variable} '${{{variable}}}'`"

    def _short(self, path: Path) -> str:
        home = self.home.places.home
        return f"~/{path.relative_to(home)}" if home in path.parents else str(path)

    def _fault(self, subject: str, detail: str) -> Finding:
        return Finding(f"{self.agent}: {subject}", False, detail)


def _programs_in(folder: Path) -> list[Path]:
    """Those that can run outside."""
    try:
        files = sorted(each for each in folder.iterdir() if each.is_file())
    except OSError:
        return []
    return [each for each in files if all(os.access(part, os.X_OK) for part in _needs(each))]


def _needs(program: Path) -> list[Path]:
    """A program, and the interpreter that its first line names."""
    try:
        with program.open("rb") as file:
            line = file.readline(256)
    except OSError:
        return [program]
    words = line[2:].split() if line.startswith(b"#!") else []
    return [program, *(Path(os.fsdecode(word)) for word in words[:1] if not word.startswith((b"/usr/", b"/bin/")))]


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
