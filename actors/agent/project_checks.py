"""Running a project's set-up, tests or lint. That is code which an agent wrote, so it runs in that agent's sandbox."""

import re
import shlex
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from fleetlog.actors.agent.runners.program import run_script
from fleetlog.actors.agent.runners.protocol import CancelToken, RunRequest
from fleetlog.actors.host.failed_tests import failed_tests
from fleetlog.actors.host.git import git
from fleetlog.actors.host.project_commands import DEPENDENCY_FILES, lint_command, setup_command, test_command
from fleetlog.actors.host.worktrees.worktree import Worktree
from fleetlog.actors.instance.atomic import replace_file
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.projects import ProjectOptions, ProjectTestReport
from fleetlog.events.errors import Refused
from fleetlog.events.log.protocol import EventLog, read_string
from fleetlog.events.runs import RunStepEvent
from fleetlog.events.text import Text
from fleetlog.events.workflows import Check, ProjectCheckFinished

_KEPT_CHARACTERS = 8000  # from the end of the output
_QUOTED_CHARACTERS = 600
_RESULTS_LAST_S = 24 * 3600  # what lies outside the commit, such as the tools, changes too


class WorktreeNotReady(Refused):
    """A refusal because a run's worktree could not be made or set up. No other backend would do better."""


class SetupFailed(WorktreeNotReady):
    """A set-up command that failed, with the end of its output as `problem`."""

    def __init__(self, repository: Path, problem: str) -> None:
        super().__init__(
            "The set-up of the worktree failed. Correct it, or set another command, or none, with `fleetlog"
            f" project set {shlex.quote(str(repository))} --setup COMMAND`. {problem}"
        )
        self.problem = problem


class SuiteResult(Struct, frozen=True):
    """The outcome of a project's tests on one commit."""

    passed: bool
    failures: list[str]  # as far as the output names them


@dataclass(frozen=True)
class ProjectChecks:
    """The set-up, tests and lint of one worktree, in one sandbox."""

    instance: Instance
    project: ProjectOptions
    worktree: Worktree
    log: EventLog
    request: RunRequest
    cancel: CancelToken
    report: Callable[[RunStepEvent], None] = lambda _: None

    def command(self, name: Check) -> str | None:
        """Return the test or lint command.

        Unless one is set, it is looked for in the operator's checkout first, where no task can remove it.
        """
        project = self.project
        if name == "test" and project.settings.test is not None:
            return project.settings.test.strip() or None
        if remembered := project.test if name == "test" else project.lint:
            return read_string(self.log, remembered)
        detect = test_command if name == "test" else lint_command
        return detect(project.repository / project.subfolder) or detect(self.request.workdir)

    def _setup(self) -> tuple[str | None, Path]:
        """Return the set-up command, and the folder in which it runs."""
        workdir, top = self.request.workdir, self.worktree.folder
        if (given := self.project.settings.setup) is not None:
            return given.strip() or None, workdir
        if workdir != top and (at_top := setup_command(top)) and not any(workdir.glob("*lock*")):
            return at_top, top  # a workspace has one lock file for all its packages
        return setup_command(workdir), workdir

    def set_up(self) -> None:
        """Install the dependencies, unless they are as the last set-up left them. Raises WorktreeNotReady."""
        command, folder = self._setup()
        if not command:
            return
        files = (folder / name for name in DEPENDENCY_FILES)
        contents = (file.read_bytes() for file in files if file.is_file() and not file.is_symlink())
        digest = sha256(b"\0".join((command.encode(), *contents))).hexdigest()
        leftovers, checkout = self.worktree.leftovers, self.worktree.checkout
        if (earlier := leftovers.record().digest) == digest:
            return
        is_clean = checkout.is_clean
        if earlier and not is_clean:
            return  # the agent is in the middle of changing them
        with leftovers.installing():
            finished, _ = self._run("setup", command, folder)
        if is_clean:
            checkout.restore()
        if not finished.passed:
            said = _tail(finished.output.content, _QUOTED_CHARACTERS)
            raise SetupFailed(self.project.repository, f"`{command}` said: {said}")
        with leftovers.editing_record() as record:
            record.digest = digest

    def run(self, name: Check, *, at_base: bool = False) -> ProjectCheckFinished | None:
        """Run the tests or the lint in the clean worktree, and leave that clean. None if there is no such command."""
        if not (command := self.command(name)):
            return None
        with self.worktree.leftovers.installing(deletes_litter=True):
            finished, failures = self._run(name, command, self.request.workdir, at_base=at_base)
        self.worktree.checkout.restore()
        if name == "test":
            self._remember(SuiteResult(finished.passed, failures))
        return finished

    def baseline(self) -> SuiteResult:
        """Return the outcome of the tests on a worktree that has none of the task's work."""
        if self.command("test") and not self._known("HEAD"):
            self.run("test", at_base=True)
        return self._known("HEAD") or SuiteResult(True, [])

    def judge(self, base: str) -> ProjectTestReport | None:
        """Test the worktree's commit. What fails at `base` too is not held against it. None if there are no tests."""
        if not (command := self.command("test")):
            return None
        try:
            self._bring_up_to_date()
        except WorktreeNotReady as refusal:
            return ProjectTestReport("failed", command, str(refusal))
        finished = self.run("test")
        assert finished
        output = finished.output.content
        if finished.passed:
            return ProjectTestReport("passed", command, output)
        after = self._known("HEAD")
        before = self._known(base) or self._baseline_at(base)
        if not after or before.passed or bool(before.failures) != bool(after.failures):
            return ProjectTestReport("failed", command, output)
        is_new = Counter(after.failures) - Counter(before.failures)
        return ProjectTestReport("failed" if is_new else "failed_before", command, output)

    def _baseline_at(self, base: str) -> SuiteResult:
        checkout = self.worktree.checkout
        checkout.reset(base, detached=True)
        try:
            self._bring_up_to_date()
            return self.baseline()
        except WorktreeNotReady:
            return SuiteResult(False, [])
        finally:
            checkout.reset()
            self.worktree.update_submodules({})

    def _bring_up_to_date(self) -> None:
        self.worktree.update_submodules({})
        self.set_up()

    def _run(
        self, name: Check, command: str, folder: Path, *, at_base: bool = False
    ) -> tuple[ProjectCheckFinished, list[str]]:
        request = replace(self.request, workdir=folder)
        printed, ended = run_script(request, self.cancel, command, request.timeout)
        if self.cancel.reason:
            raise Refused(self.cancel.reason[1])
        ending = "" if ended.succeeded else f"\n[{ended.stderr or ended.how}, {ended.code}]"
        finished = ProjectCheckFinished(
            run=request.run,
            name=name,
            command=Text.of(command),
            passed=ended.succeeded,
            output=Text.of(_tail(printed, _KEPT_CHARACTERS) + ending),
            at_base=at_base,
        )
        self.report(finished)
        failures = failed_tests(printed.replace(str(self.worktree.folder), ""))
        return finished, failures if ended.how == "exited" else [*failures, "(out of time)"]

    def _result_file(self, commit: str) -> Path:
        tree = git(self.worktree.folder, "rev-parse", f"{commit}^{{tree}}")
        inputs = tree, self.request.env.get("FLEETLOG_AGENT"), self.command("test"), self.project
        return self.instance.data / "test-results" / sha256(repr(inputs).encode()).hexdigest()[:32]

    def _known(self, commit: str) -> SuiteResult | None:
        """Return the recent outcome of the tests on a commit's files, so that tasks with one base share one run."""
        with suppress(OSError, msgspec.DecodeError):
            if time.time() - (file := self._result_file(commit)).stat().st_mtime < _RESULTS_LAST_S:
                return msgspec.json.decode(file.read_bytes(), type=SuiteResult)
        return None

    def _remember(self, result: SuiteResult) -> None:
        (file := self._result_file("HEAD")).parent.mkdir(parents=True, exist_ok=True)
        for old in file.parent.iterdir():
            with suppress(FileNotFoundError):
                if time.time() - old.stat().st_mtime > _RESULTS_LAST_S:
                    old.unlink()
        replace_file(file, msgspec.json.encode(result))


def _tail(printed: str, length: int) -> str:
    """Return the end of an output, cut between words, since half of a secret would not be masked."""
    return printed if len(printed) <= length else re.sub(r"^\S*", "…", printed[-length:])
