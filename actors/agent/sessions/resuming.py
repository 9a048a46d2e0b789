"""Starting a runner in its session or, where that cannot be had, in a new one with a recap."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from fleetlog.actors.agent.attachments import write_attachments
from fleetlog.actors.agent.run_plan import WORDING, RunPlan
from fleetlog.actors.agent.runners.protocol import RunRequest, RunResult, SessionUnusableError
from fleetlog.actors.agent.runners.registry import RUNNERS
from fleetlog.actors.agent.sessions.reading import read_cli_session, read_loop_session
from fleetlog.actors.agent.sessions.touched_files import touched_files
from fleetlog.events.event import Event, Record
from fleetlog.events.log.protocol import EventLog, read_strings
from fleetlog.events.rules.chat.sessions import RunnerSession
from fleetlog.events.rules.runs.recap import PASTE_FILE
from fleetlog.events.runs import Prompt, ReplyNoticeAdded, RunBriefed
from fleetlog.events.text import Attachment, Text


@dataclass(frozen=True)
class SessionResumer:
    """The starter of one run's runner, which resumes the session or else begins a new one with a recap."""

    plan: RunPlan
    prompt: Prompt  # as the log has it
    log: EventLog
    append: Callable[[Sequence[Event]], list[Record]]
    begin_anew: Callable[[], None]

    def run(self, request: RunRequest, briefing: str, runner: Callable[[RunRequest], RunResult]) -> RunResult:
        """Call the runner, with `briefing` and whatever else it must know put before the prompt."""
        own = [Text.of(briefing)] if briefing else []
        if not (session := self.plan.session):
            return runner(self._briefed(request, [*own, *self._files()]))
        try:
            resumed = self._with_session(request, session)
            return runner(self._briefed(resumed, [*self._changes(session), *own]))
        except SessionUnusableError as error:
            note = f"The session cannot be resumed, since {error}. This run has a recap instead."
        self.append([ReplyNoticeAdded(run=request.run, text=Text.of(note))])
        self.begin_anew()
        for seq, text in self.plan.recap.pastes:
            write_attachments(self.log, request.workdir, seq, [Attachment(PASTE_FILE, text)])
        return runner(self._briefed(request, [*own, *self._files(), *self.plan.recap.parts]))

    def _with_session(self, request: RunRequest, session: RunnerSession) -> RunRequest:
        if RUNNERS[self.plan.runner].resumes_steps:
            return replace(request, earlier=read_loop_session(self.log, session.runs), is_retry=bool(self.plan.resumes))
        return replace(request, session=read_cli_session(self.log, session.runs))

    def _changes(self, session: RunnerSession) -> list[Text]:
        """Say what is different from the session's last run, where its runner would not."""
        parts: list[Text] = []
        if RUNNERS[self.plan.runner].keeps_system_prompt and session.system != self.prompt.system:
            parts += [Text.of(WORDING.session["system"]), *self.prompt.system]
        if session.workdir != (workdir := self.plan.started.workdir):
            parts.append(Text.of(WORDING.session["moved"].format(workdir=workdir)))
        return parts

    def _files(self) -> list[Text]:
        described = touched_files(self.log, self.plan.earlier_runs)
        return [Text.of(described)] if described else []

    def _briefed(self, request: RunRequest, parts: Sequence[Text]) -> RunRequest:
        if not parts:
            return request
        [stored] = self.append([RunBriefed(run=request.run, parts=tuple(parts))])
        assert isinstance(stored.event, RunBriefed)
        return replace(request, user="".join(read_strings(self.log, stored.event.parts)) + request.user)
