"""A run's folder: taking it, making its worktree ready for the agent, and clearing it away."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from fleetlog.actors.agent.project_checks import ProjectChecks, SetupFailed, WorktreeNotReady
from fleetlog.actors.agent.run_plan import WORDING, RunPlan
from fleetlog.actors.agent.runners.protocol import CancelToken, Report, RunRequest, RunResult
from fleetlog.actors.host.git import printable
from fleetlog.actors.host.worktrees.worktree import Worktree, WorktreeImpossible
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.identity import with_operators_login
from fleetlog.actors.instance.projects import checkout_of
from fleetlog.actors.instance.workspaces import occupying_checkout
from fleetlog.actors.runtime.consumer import EventConsumer
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.runs import ReplyNoticeAdded, WorktreeCheckedOut
from fleetlog.events.tasks import SCRIPTS
from fleetlog.events.text import Text, first_few
from fleetlog.events.workflows import WorkDeliveryAttempted


@dataclass
class RunWorkspace:
    """The folder of one run. Most are a worktree, of a change, a workflow's task or an issue."""

    instance: Instance
    plan: RunPlan
    consumer: EventConsumer
    cause: int
    report: Report
    cancel: CancelToken
    tip: str | None = None  # of its branch, before the agent's part
    _is_new: bool = False
    _conflicts: list[str] = field(default_factory=list)
    _notes: list[str] = field(default_factory=list)

    @property
    def worktree(self) -> Worktree | None:
        """The run's worktree, unless it works in place or in no repository."""
        worktree = self.plan.change_step.workspace if self.plan.change_step else self.plan.workspace
        return worktree if worktree and worktree.repository else None

    @property
    def folders(self) -> tuple[Path, Path]:
        """The folder that the run can change, and the operator's checkout that this stands for."""
        if (worktree := self.worktree) and worktree.repository:
            return worktree.folder.resolve(), worktree.repository
        return (top := checkout_of(self.instance, Path(self.plan.started.workdir))), top

    @property
    def fresh_at(self) -> str | None:
        """The commit of a new worktree in which nothing has run, and whose files no filter has made."""
        if not (self._is_new and (worktree := self.worktree)) or worktree.leftovers.record().spans:
            return None
        is_filtered = any((worktree.folder / name).exists() for name in (".gitmodules", ".gitattributes"))
        return None if is_filtered else self.tip

    def prepare(self, held: ExitStack, env: Callable[[], Mapping[str, str]]) -> None:
        """Wait until no other task has the folder, and make the worktree. `held` keeps the folder's lock."""
        plan = self.plan
        if plan.workspace:
            held.enter_context(plan.workspace.occupied(self.cancel.is_set))
        elif plan.takes_checkout:
            held.enter_context(occupying_checkout(self.instance, self.folders[0], self.cancel.is_set))
        self._notes += plan.notes
        try:
            self._make_worktree(env)
        except WorktreeImpossible:
            raise
        except Refused as refusal:
            raise WorktreeNotReady(str(refusal)) from None
        for note in self._notes:
            self.report(ReplyNoticeAdded(run=plan.started.run, text=Text.of(note)))

    def _make_worktree(self, resolve_env: Callable[[], Mapping[str, str]]) -> None:
        plan = self.plan
        env = resolve_env() if plan.issue else {}
        was_cut_off = plan.workspace is not None and plan.workspace.leftovers.record().awaits_agent
        if plan.workspace and was_cut_off:  # half of a set-up or of a test run would pass for work
            plan.workspace.remove(commits=False)
        if plan.change_step:
            self._is_new, self._conflicts = plan.change_step.prepare(self.consumer, self.cause)
        elif plan.workflow_step:
            self._is_new = plan.workflow_step.prepare()
        elif plan.workspace:
            # Only the issue's own repository is fetched with the operator's login, and never a submodule.
            settings = self.consumer.settings_state.settings
            fetching = with_operators_login(settings, plan.started.agent, env) if plan.workspace.url else env
            self._is_new = plan.workspace.prepare(fetching)
        if not (worktree := self.worktree) or not plan.project:
            return
        self._is_new = self._is_new or was_cut_off
        self._notes += worktree.shared_refs.put_back()  # after a crash
        self._set_awaiting(not (plan.handed_in or plan.started.agent == SCRIPTS))
        closed = [path.resolve() for path in self.instance.protected_paths]
        self._notes += worktree.fill(env, plan.project.settings.copy, closed)
        workdir = Path(plan.started.workdir)
        if workdir.resolve() != worktree.folder.resolve() / plan.project.subfolder:
            raise Refused(f"{workdir} has become a link. Remove it.")
        workdir.mkdir(parents=True, exist_ok=True)
        self.tip = worktree.tip()
        checked_out = WorktreeCheckedOut(
            run=plan.started.run,
            branch=worktree.branch,
            commit=self.tip or worktree.checkout.head_commit,
            repository=printable(str(worktree.repository)),
            folder=printable(str(worktree.folder)),
            is_merging=not self._is_new and worktree.checkout.is_merging,
        )
        self.report(checked_out)

    def _set_awaiting(self, awaits_agent: bool) -> None:
        if self.worktree and self._is_new:
            with self.worktree.leftovers.editing_record() as record:
                record.awaits_agent = awaits_agent

    @contextmanager
    def guarding_refs(self) -> Iterator[None]:
        """Put the operator's branches and stash back after the block, where the agent has moved them."""
        if not (worktree := self.worktree) or not self.tip:
            yield
            return
        worktree.shared_refs.note(self.tip)
        try:
            yield
        finally:
            for note in worktree.shared_refs.put_back():
                self.report(ReplyNoticeAdded(run=self.plan.started.run, text=Text.of(note)))

    def checks(self, request: RunRequest) -> ProjectChecks | None:
        if not (worktree := self.worktree) or not self.plan.project:
            return None
        log = self.consumer.log
        return ProjectChecks(self.instance, self.plan.project, worktree, log, request, self.cancel, self.report)

    def set_up(self, checks: ProjectChecks) -> str:
        """Install the dependencies, and find the tests that fail already. Return what the agent should know of that.

        Raises WorktreeNotReady, unless the agent's own earlier work may be what makes the set-up fail.
        """
        lines = [] if checks.request.mode == "plan" else self._set_up(checks)
        self._set_awaiting(False)
        return WORDING.briefing["heading"] + "".join(f"{line.strip()}\n\n" for line in lines) if lines else ""

    def _set_up(self, checks: ProjectChecks) -> list[str]:
        step = self.plan.workflow_step
        lines = list(self._notes)
        if self._conflicts:
            lines.append(WORDING.briefing["conflicts"].format(files=_listed(self._conflicts)))
        try:
            checks.set_up()
        except SetupFailed as refusal:
            if self._is_new and (not step or step.keeps_work):
                raise
            lines.append(WORDING.briefing["setup"].format(problem=refusal.problem))
        else:
            is_tested = self.plan.change_step or (step and step.is_tested)
            if is_tested and self._is_new and not (before := checks.baseline()).passed:
                failures = _listed(list(dict.fromkeys(before.failures)))
                lines.append(WORDING.briefing["failing"].format(command=checks.command("test"), failures=failures))
        return lines

    def clean_up(
        self, result: RunResult, delivered: WorkDeliveryAttempted | None, *, is_wanted: bool, is_ready: bool
    ) -> list[Event]:
        """Remove the worktree if nothing will go on in it, and return the events that the run's end takes along."""
        plan = self.plan
        with suppress(Refused, OSError):  # then the worktree stays, and nothing is lost
            if plan.change_step:
                return plan.change_step.clean_up(result.outcome)
            if plan.workspace and self._is_new and not is_ready:
                plan.workspace.remove(commits=False)  # the next try starts from what the operator has corrected
            elif plan.workflow_step:
                return list(plan.workflow_step.clean_up(result, delivered, is_wanted=is_wanted))
        return []


def _listed(names: list[str]) -> str:
    return "\n- " + first_few(names, 30, "\n- ") if names else ""
