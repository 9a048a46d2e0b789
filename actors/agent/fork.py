"""Forks a run: gives its recorded input to another model, runner or persona. No task changes, and nothing is sent."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from msgspec import Struct
from msgspec.structs import replace

from fleetlog.actors.agent.attachments import images_among, write_attachments
from fleetlog.actors.agent.environment.run_environment import RunEnvironmentBuilder
from fleetlog.actors.agent.fork_comparison import FinishedFork, RerunComparison, record_comparison
from fleetlog.actors.agent.run_plan import WORDING, RunPlanner
from fleetlog.actors.agent.runners.protocol import CancelToken, Report, RunRequest, RunResult
from fleetlog.actors.agent.runners.registry import RUNNERS, runner_of
from fleetlog.actors.agent.sessions.recalling import recall_conversation
from fleetlog.actors.agent.sessions.touched_files import touched_files
from fleetlog.actors.agent.spending.guard import SpendGuard
from fleetlog.actors.host.git import AS_FLEETLOG, enclosing_repository, git
from fleetlog.actors.host.snapshots.store import SnapshotStore
from fleetlog.actors.instance import secret_providers
from fleetlog.actors.instance.workspaces import workspace_of
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.replay.timeline import step_entries
from fleetlog.actors.operations.runs.receipts import RunReceipt, commit_of, steps_of_all_attempts
from fleetlog.actors.operations.scheduler_state import fold_scheduler_state
from fleetlog.events.budget import QuotaReadingRecorded, RunCostSettled
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.live import TextDelta
from fleetlog.events.log.codec import texts_of, with_texts
from fleetlog.events.log.folds import StateTracker, fold
from fleetlog.events.log.protocol import AppendRequest, read_strings
from fleetlog.events.rules.budget.accounts import account_of
from fleetlog.events.rules.budget.caps import RunSpender
from fleetlog.events.rules.chat.inbox import Inbox
from fleetlog.events.rules.fleet.configuration import PromptFilesState, prompt_layers
from fleetlog.events.rules.fleet.models import chain_for, context_window, enforced_mode
from fleetlog.events.rules.runs.loop import as_loop_steps, through_last_result
from fleetlog.events.rules.runs.prompt import guide_and_mode_rules, system_prompt
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.runs import (
    FORK_PREFIX,
    RunBriefed,
    RunResumed,
    RunStepEvent,
    SlashCommandExpanded,
    ToolCalled,
    WorktreeCheckedOut,
)
from fleetlog.events.sessions import ModelPrompted
from fleetlog.events.settings import AgentSettings, BackendSettings, RunnerName
from fleetlog.events.tasks import SCRIPTS
from fleetlog.events.text import Text


class RerunOptions(Struct, frozen=True):
    """What differs from the recorded run."""

    runner: RunnerName | None = None
    model: str | None = None
    command: tuple[str, ...] = ()
    persona: str | None = None
    step: int | None = None  # the first that is taken anew


def fork(caller: Caller, receipt: RunReceipt, options: RerunOptions) -> RerunComparison:
    """Run a recorded run's input again in a scratch copy, and return both runs for comparison."""
    caller.must_be_operator("fork a run")
    started = receipt.started
    log = caller.log
    if started.agent == SCRIPTS or not (agent_settings := caller.settings.agents.get(started.agent)):
        raise Refused(f"{started.run} is a run of a script, or of an agent that was removed. Fork an agent's run.")
    backend = _backend(caller, receipt, agent_settings, options)
    earlier = _steps_before(caller, receipt, options.step)
    runner = runner_of(backend.runner, options.command or agent_settings.command)
    model = backend.model
    if runner.traits.runs_command and not (options.command or agent_settings.command):
        raise Refused(f"{started.agent} has no command. Give one with --command.")
    name = f"{FORK_PREFIX}{uuid4().hex[:8]}"
    guard = _guard(caller, RunSpender(agent=started.agent, run=name), backend, receipt.start.seq)
    cancel = guard.cancel
    calls = list[Event](earlier)

    def record(step: RunStepEvent | QuotaReadingRecorded | TextDelta) -> None:
        if isinstance(step, QuotaReadingRecorded):
            log.append(AppendRequest([step], caller.by))
        elif isinstance(step, ToolCalled):
            calls.append(step)

    def ask(request: RunRequest, report: Report) -> RunResult:
        if request.earlier:
            from fleetlog.actors.agent.loop.toolbox import redo_file_changes

            redo_file_changes(request, cancel)
        usage = None
        try:
            result = runner.run(request, report, cancel)
            usage = result.usage
            return result
        finally:  # also after Ctrl-C
            guard.append([RunCostSettled(run=name, agent=started.agent, usage=usage or guard.spender.usage)])

    briefings = [step.event.parts for step in receipt.steps if isinstance(step.event, RunBriefed)]
    briefing = (*_recap_for(caller, receipt), *(briefings[-1] if briefings else ()))
    expanded = [step.text for step in steps_of_all_attempts(log, started.run) if isinstance(step, SlashCommandExpanded)]
    with _scratch_copy(caller, receipt) as (scratch, workdir):
        attachments = getattr(receipt.trigger.event, "attachments", ())
        write_attachments(log, workdir, started.trigger, attachments)
        marks = {
            "FLEETLOG_AGENT": started.agent,
            "FLEETLOG_ROOT": str(scratch / "no-fleet"),  # or its `fleetlog` commands would find the operator's
            "GH_CONFIG_DIR": str(scratch / "no-login"),
            "ENABLE_CLAUDEAI_MCP_SERVERS": "false",
        }
        if started.task:
            marks["FLEETLOG_TASK"] = started.task
        request = RunRequest(
            run=name,
            system=_system_prompt(caller, receipt, options.persona),
            user="".join(read_strings(log, (*briefing, *started.prompt.user, *expanded))),
            workdir=workdir,
            env=caller.recorder.plain_environment(started.agent) | marks,
            scratch=scratch,
            timeout=agent_settings.timeout,
            silence=agent_settings.silence,
            model=model,
            command=options.command or agent_settings.command,
            max_turns=getattr(receipt.trigger.event, "max_turns", None) or agent_settings.max_turns,
            mode=enforced_mode(runner.name, "plan" if started.mode == "plan" else "contained"),
            endpoint=caller.recorder.endpoint(started.agent, model or "") if runner.traits.calls_model else None,
            window=context_window(caller.settings, agent_settings, backend),
            images=images_among(workdir, started.trigger, attachments),
            earlier=_with_scratch_paths(earlier, started.workdir, workdir),
        )
        # Sidecars and writable folders are taken away, since through them a fork could have an effect outside.
        read_dirs = (*agent_settings.read_dirs, *agent_settings.allow_dirs, *_alternate_object_folders(workdir))
        restricted = replace(agent_settings, sidecars=(), allow_dirs=(), read_dirs=read_dirs)
        environment = RunEnvironmentBuilder(
            caller.instance, caller.settings, restricted, runner, caller.recorder.layers(), log, caller.by
        )
        snapshots = SnapshotStore(scratch / "snapshots")
        snapshots.begin(name, top := (scratch / "work").resolve(), top)
        with environment.prepare(request, record, cancel) as prepared:
            log.masker.learn(secret_providers.revealed)
            began = time.monotonic()
            result = guard.watch(prepared, runner, record, ask)
            seconds = time.monotonic() - began
        diff = edits.diff() if (edits := snapshots.compare(name)) else ""
    result = replace(result, model=result.model or model)
    return record_comparison(caller, receipt, FinishedFork(name, runner.name, result, calls, diff, seconds))


def _guard(caller: Caller, spender: RunSpender, backend: BackendSettings, cause: int) -> SpendGuard:
    """Return a fork's guard, whose charges have the original's start as their cause. Raises Refused at a cap."""
    folds = StateTracker(caller.log)
    scheduler = fold_scheduler_state(folds)
    if cap := scheduler.reached_cap(spender, caller.now()):
        raise Refused(f"A fork counts against the caps, and {cap.reason}. Raise that cap with {cap.fix}, or wait.")
    return SpendGuard(
        spender,
        account_of(caller.settings, spender.agent, backend),
        scheduler,
        folds,
        nullcontext(),
        lambda events: caller.log.append(AppendRequest(events, caller.by, cause)),
        caller.now,
        CancelToken(),
    )


def _recap_for(fleet: OpenInstance, receipt: RunReceipt) -> tuple[Text, ...]:
    """Return what stands in for the session of a run that resumed one, since any runner can read a recap."""
    started = receipt.started
    session = receipt.finished.session if receipt.finished else None
    if not started.continues or (session and session.begins):  # then it had a recap itself
        return ()
    folds = StateTracker(fleet.log, receipt.start.seq - 1)
    inbox = folds.add(Inbox(started.agent))
    planner = RunPlanner(fold_scheduler_state(folds), folds.add(PromptFilesState()), inbox)
    work = inbox.turns.get(started.trigger) or inbox.jobs[started.trigger]
    recall_conversation(fleet.log, inbox, work)
    recap = planner.prompt(work, receipt.start.time, None, started.guide, None)[1]
    return Text.of(touched_files(fleet.log, planner.earlier_runs(work))), *recap.parts


def _backend(
    fleet: OpenInstance, receipt: RunReceipt, agent_settings: AgentSettings, options: RerunOptions
) -> BackendSettings:
    original_runner = receipt.started.runner
    if options.runner:
        runner = options.runner
    elif options.command:
        runner = "command"
    else:
        runner = "api" if options.step else original_runner
    if options.step and not RUNNERS[runner].resumes_steps:
        raise Refused("Only the api runner can go on from a step. Leave out --runner and --command.")
    if runner == original_runner:
        model = options.model or receipt.started.model
    else:
        model = options.model or (receipt.model if options.step else None)
    return chain_for(fleet.settings, replace(agent_settings, runner=runner, model=model))[0]


def _steps_before(fleet: OpenInstance, receipt: RunReceipt, step: int | None) -> tuple[Event, ...]:
    """Return the recorded steps that a fork from `step` goes on from."""
    if step is None:
        return ()
    run = receipt.started.run
    entries = step_entries(fleet.log, receipt)
    if step > len(entries):
        raise Refused(f"{run} has {len(entries)} steps. `fleetlog replay {run}` numbers them.")
    until_seq = entries[step - 1].seq or 0
    if step > 1 or not _resumes(receipt):  # a resumed run's first event is kept: it names the earlier attempt
        until_seq -= 1
    recorded = [
        each for each in steps_of_all_attempts(fleet.log, run, until_seq) if not isinstance(each, ModelPrompted)
    ]
    return with_texts(fleet.log, through_last_result(as_loop_steps(recorded)))


def _alternate_object_folders(workdir: Path) -> list[str]:
    """Return the folders of the original repository from which the clone reads its objects."""
    listed = Path(workdir, git(workdir, "rev-parse", "--git-path", "objects/info/alternates"))
    return listed.read_text().splitlines() if listed.exists() else []


def _resumes(receipt: RunReceipt) -> bool:
    return any(isinstance(step.event, RunResumed) for step in receipt.steps[:1])


def _with_scratch_paths(steps: tuple[Event, ...], recorded: str, scratch: Path) -> tuple[Event, ...]:
    """Rewrite the paths in recorded steps, so that they lead into the scratch copy."""
    for text in texts_of(steps):
        text.body = text.content.replace(recorded, str(scratch)).encode(errors="replace")
    return steps


def _system_prompt(fleet: OpenInstance, receipt: RunReceipt, persona: str | None) -> str:
    """Return the recorded system prompt, or the one that it would have been with another persona."""
    started = receipt.started
    parts = started.prompt.system
    if persona is not None:
        files = fold(fleet.log, PromptFilesState(), until=receipt.start.seq)
        *_, (soul, *_), _ = prompt_layers(started.agent)
        files.texts[soul] = Text.of(fleet.log.masker.mask(persona))
        parts = (
            *system_prompt(WORDING, started.agent, files),
            *guide_and_mode_rules(WORDING, started.guide, started.mode),
        )
    return "".join(read_strings(fleet.log, parts))


@contextmanager
def _scratch_copy(fleet: OpenInstance, receipt: RunReceipt) -> Iterator[tuple[Path, Path]]:
    """Yield a private folder, and the work directory in it.

    A clone with no remote stands in for a worktree, which would share the branches and remotes of its repository.
    """
    recorded = Path(receipt.started.workdir)
    commit = commit_of(receipt)
    with TemporaryDirectory(prefix="fleetlog-fork-", ignore_cleanup_errors=True) as folder:
        (workdir := Path(folder, "work")).mkdir()
        if not commit:
            git(workdir, "init", "--quiet")
            git(workdir, *AS_FLEETLOG, "commit", "--quiet", "--allow-empty", "--message", "Start")
        else:
            source, inner = _repository_of(fleet, receipt)
            origin = source or recorded
            try:
                git(workdir, "clone", "--quiet", "--shared", "--no-checkout", str(origin), ".")
                git(workdir, "checkout", "--quiet", "--detach", commit)
            except Refused:
                raise Refused(f"Commit {commit[:12]} is no longer in {origin}. Fetch it back there.") from None
            git(workdir, "remote", "remove", "origin")
            (workdir := workdir / inner).mkdir(parents=True, exist_ok=True)
        yield Path(folder), workdir


def _repository_of(fleet: OpenInstance, receipt: RunReceipt) -> tuple[Path | None, Path]:
    """Return the repository that has a run's commit, and the path of its work directory in a checkout of that."""
    recorded = Path(receipt.started.workdir)
    worktree = next((step.event for step in receipt.steps if isinstance(step.event, WorktreeCheckedOut)), None)
    if not worktree:
        top = enclosing_repository(recorded)
        return top, recorded.relative_to(top or recorded)
    if worktree.repository and worktree.folder:
        return Path(worktree.repository), recorded.relative_to(worktree.folder)
    # Format 1 recorded neither.
    task = fold(fleet.log, Board(), until=receipt.start.seq).tasks[str(receipt.started.task)]
    if task.issue:
        return workspace_of(fleet.instance, fleet.settings, task).repository, Path()
    return Path(task.spec.project), Path()
