"""A recorded run's input, given to another model, runner or persona. It changes no task, and sends nothing."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from msgspec import Struct
from msgspec.structs import replace

from fleetlog.actors.agent.attachments import images_among, unpack
from fleetlog.actors.agent.environment.run_environment import RunEnvironment
from fleetlog.actors.agent.run_plan import WORDING
from fleetlog.actors.agent.runners.protocol import CancelToken, RunRequest, RunResult
from fleetlog.actors.agent.runners.registry import RUNNERS
from fleetlog.actors.host.diffs import changes_since
from fleetlog.actors.host.git import AS_FLEETLOG, git, repository_around
from fleetlog.actors.instance import secret_providers
from fleetlog.actors.instance.workspaces import workspace_of
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.replay.timeline import step_entries
from fleetlog.actors.operations.runs.receipts import Receipt, commit_of, diff_of, steps_through, usage_of
from fleetlog.actors.operations.scheduler_state import fold_scheduler_state
from fleetlog.events.budget import ReadingRecorded, RunSettled
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.live import TextDelta
from fleetlog.events.log.codec import texts_of, with_texts
from fleetlog.events.log.folds import Folds, fold
from fleetlog.events.log.protocol import AppendRequest, string, strings
from fleetlog.events.rules.budget.caps import CapReached, allowance
from fleetlog.events.rules.fleet.configuration import PromptFiles, layers
from fleetlog.events.rules.fleet.models import chain_for, mode_on, window
from fleetlog.events.rules.runs.loop import as_loop_steps, settled
from fleetlog.events.rules.runs.prompt import surroundings, system_prompt
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.runs import CommandExpanded, ForkFinished, RunResumed, RunStep, ToolCalled, Usage, UsageReported
from fleetlog.events.settings import AgentSettings, Backend, RunnerName
from fleetlog.events.tasks import SCRIPTS
from fleetlog.events.text import Text


class ForkOptions(Struct, frozen=True):
    """What differs from the recorded run."""

    runner: RunnerName | None = None
    model: str | None = None
    command: tuple[str, ...] = ()
    persona: str | None = None
    step: int | None = None  # the first that is taken anew


class RunSummary(Struct, frozen=True, kw_only=True):
    runner: str
    model: str | None
    outcome: str
    reply: str  # or the error
    steps: list[str]
    diff: str
    seconds: float | None
    usage: Usage
    cost_usd: float | None


class ForkComparison(Struct, frozen=True):
    run: str
    commit: str | None
    original: RunSummary
    fork: RunSummary


def fork(caller: Caller, found: Receipt, variant: ForkOptions) -> ForkComparison:
    caller.must_be_operator("fork a run")
    started, log = found.started, caller.log
    if started.agent == SCRIPTS or not (own := caller.settings.agents.get(started.agent)):
        raise Refused(f"{started.run} is a run of a script, or of an agent that was removed. Fork an agent's run.")
    backend, earlier = _backend(caller, found, own, variant), _steps_before(caller, found, variant.step)
    runner, model = RUNNERS[backend.runner], backend.model
    if runner.traits.runs_command and not (variant.command or own.command):
        raise Refused(f"{started.agent} has no command. Give one with --command.")
    allowed = allowance(fold_scheduler_state(Folds(log)).spend, caller.settings, started.agent, None, caller.now())
    if isinstance(allowed, CapReached):
        raise Refused(f"A fork counts against the caps, and {allowed.reason}. Raise that cap, or wait.")
    calls, cancel, name = list[Event](earlier), CancelToken(), f"fork-{uuid4().hex[:8]}"

    def report(step: RunStep | ReadingRecorded | TextDelta) -> None:
        if isinstance(step, ReadingRecorded):
            log.append(AppendRequest([step], caller.by))
        elif isinstance(step, ToolCalled):
            calls.append(step)
        elif isinstance(step, UsageReported) and (overspent := allowed.passed_by(step.usage)):
            cancel("capped", overspent)

    expanded = [step.text for step in steps_through(log, started.run) if isinstance(step, CommandExpanded)]
    with _scratch(caller, found) as (scratch, workdir, base):
        unpack(log, workdir, started.trigger, attachments := getattr(found.trigger.event, "attachments", ()))
        marks = {
            "FLEETLOG_AGENT": started.agent,
            "FLEETLOG_ROOT": str(scratch / "no-fleet"),  # or its `fleetlog` commands would find the operator's
            "GH_CONFIG_DIR": str(scratch / "no-login"),
            "ENABLE_CLAUDEAI_MCP_SERVERS": "false",
        }
        request = RunRequest(
            run=name,
            system=_system(caller, found, variant.persona),
            user="".join(strings(log, (*started.prompt.user, *expanded))),
            workdir=workdir,
            env=caller.recorder.plain_environment(started.agent)
            | marks
            | ({"FLEETLOG_TASK": started.task} if started.task else {}),
            scratch=scratch,
            timeout=own.timeout,
            silence=own.silence,
            model=model,
            command=variant.command or own.command,
            max_turns=getattr(found.trigger.event, "max_turns", None) or own.max_turns,
            max_usd=allowed.usd,
            mode=mode_on(runner.name, "plan" if started.mode == "plan" else "contained"),
            endpoint=caller.recorder.endpoint(started.agent, model or "") if runner.traits.calls_model else None,
            window=window(caller.settings, own, backend),
            images=images_among(workdir, started.trigger, attachments),
            earlier=_moved(earlier, started.workdir, workdir),
        )
        # A sidecar and an allowed folder are ways to have an effect outside.
        bare = replace(
            own, sidecars=(), allow_dirs=(), read_dirs=(*own.read_dirs, *own.allow_dirs, *_borrowed(workdir))
        )
        environment = RunEnvironment(
            caller.instance, caller.settings, bare, runner, caller.recorder.layers(), log, caller.by
        )
        with environment.around(request, report, cancel) as ready:
            log.masker.learn(secret_providers.revealed)
            if ready.earlier:
                from fleetlog.actors.agent.loop.toolbox import redo

                redo(ready, cancel)
            began = time.monotonic()
            result = runner.run(ready, report, cancel)
            seconds = time.monotonic() - began
        log.append(AppendRequest([RunSettled(run=name, agent=started.agent, usage=result.usage)], caller.by))
        diff = changes_since(workdir, base)
    return ForkComparison(
        started.run,
        commit_of(found),
        _original(caller, found),
        _recorded(caller, found, runner.name, model, result, calls, diff, seconds),
    )


def _backend(fleet: OpenInstance, found: Receipt, own: AgentSettings, variant: ForkOptions) -> Backend:
    was = found.started.runner
    runner = variant.runner or ("command" if variant.command else "api" if variant.step else was)
    if variant.step and not RUNNERS[runner].can_resume:
        raise Refused("Only the api runner can go on from a step. Leave out --runner and --command.")
    model = variant.model or (found.started.model if runner == was else found.model if variant.step else None)
    return chain_for(fleet.settings, replace(own, runner=runner, model=model))[0]


def _steps_before(fleet: OpenInstance, found: Receipt, step: int | None) -> tuple[Event, ...]:
    if step is None:
        return ()
    if step > len(scenes := step_entries(fleet.log, found)):
        run = found.started.run
        raise Refused(f"{run} has {len(scenes)} steps. `fleetlog replay {run}` numbers them.")
    recorded = steps_through(
        fleet.log, found.started.run, (scenes[step - 1].seq or 0) - (step > 1 or not _resumes(found))
    )
    return with_texts(fleet.log, settled(as_loop_steps(recorded)))


def _borrowed(workdir: Path) -> list[str]:
    """The clone reads its objects where the original has them."""
    listed = Path(workdir, git(workdir, "rev-parse", "--git-path", "objects/info/alternates"))
    return listed.read_text().splitlines() if listed.exists() else []


def _resumes(found: Receipt) -> bool:
    return any(isinstance(step.event, RunResumed) for step in found.steps[:1])


def _moved(steps: tuple[Event, ...], recorded: str, scratch: Path) -> tuple[Event, ...]:
    """Paths in them then lead into the scratch copy."""
    for text in texts_of(steps):
        text.body = text.said.replace(recorded, str(scratch)).encode(errors="replace")
    return steps


def _recorded(
    caller: Caller,
    found: Receipt,
    runner: str,
    model: str | None,
    result: RunResult,
    calls: list[Event],
    diff: str,
    seconds: float,
) -> RunSummary:
    mask, model, said = caller.log.masker.mask, result.model or model, result.reply or result.error
    finished = ForkFinished(
        run=found.started.run,
        runner=runner,
        model=model,
        outcome=result.outcome,
        usage=result.usage,
        reply=Text.of(said),
        diff=Text.of(diff) if diff else None,
    )
    caller.log.append(AppendRequest([finished], caller.by, found.start.seq))
    return RunSummary(
        runner=runner,
        model=model,
        outcome=result.outcome,
        reply=mask(said),
        steps=list(map(mask, _steps(caller, calls))),
        diff=mask(diff),
        seconds=seconds,
        usage=result.usage,
        cost_usd=result.usage.cost_usd,
    )


def _original(fleet: OpenInstance, found: Receipt) -> RunSummary:
    finished = found.finished
    said = finished and (finished.reply or finished.error)
    return RunSummary(
        runner=found.started.runner,
        model=found.model,
        outcome=found.outcome,
        reply=string(fleet.log, said) if said else "",
        steps=_steps(fleet, [step.event for step in found.steps]),
        diff=diff_of(fleet.log, found),
        seconds=found.seconds,
        usage=usage_of(found),
        cost_usd=usage_of(found).cost_usd,
    )


def _steps(fleet: OpenInstance, events: list[Event]) -> list[str]:
    return [f"{each.name} {string(fleet.log, each.arguments)}" for each in events if isinstance(each, ToolCalled)]


def _system(fleet: OpenInstance, found: Receipt, persona: str | None) -> str:
    parts, agent = found.started.prompt.system, found.started.agent
    if persona is not None:
        files = fold(fleet.log, PromptFiles(), until=found.start.seq)
        *_, (soul, *_), _ = layers(agent)
        files.texts[soul] = Text.of(fleet.log.masker.mask(persona))
        parts = (*system_prompt(WORDING, agent, files), *surroundings(WORDING, found.started.guide, found.started.mode))
    return "".join(strings(fleet.log, parts))


@contextmanager
def _scratch(fleet: OpenInstance, found: Receipt) -> Iterator[tuple[Path, Path, str]]:
    """A private folder, the work directory in it, and its commit.

    A clone with no remote stands in for a worktree, which would share the branches and remotes of its repository.
    """
    recorded, commit = Path(found.started.workdir), commit_of(found)
    with TemporaryDirectory(prefix="fleetlog-fork-", ignore_cleanup_errors=True) as folder:
        (workdir := Path(folder, "work")).mkdir()
        if not commit:
            git(workdir, "init", "--quiet")
            git(workdir, *AS_FLEETLOG, "commit", "--quiet", "--allow-empty", "--message", "Start")
        else:
            task = fold(fleet.log, Board(), until=found.start.seq).tasks.get(found.started.task or "")
            is_issue = task and task.issue
            source = (
                workspace_of(fleet.instance, fleet.settings, task).repository
                if task and is_issue
                else repository_around(Path(task.spec.project) if task and task.spec.role else recorded)
            )
            try:
                git(workdir, "clone", "--quiet", "--shared", "--no-checkout", str(source or recorded), ".")
                git(workdir, "checkout", "--quiet", "--detach", commit)
            except Refused:
                raise Refused(
                    f"Commit {commit[:12]} is no longer in {source or recorded}. Fetch it back there."
                ) from None
            git(workdir, "remote", "remove", "origin")
            if source and not is_issue:
                (workdir := workdir / recorded.relative_to(source)).mkdir(parents=True, exist_ok=True)
        yield Path(folder), workdir, git(workdir, "rev-parse", "HEAD")
