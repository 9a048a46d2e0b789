"""Starting a run: one call records its files and its start, and returns all that its runner needs."""

from msgspec import Struct

from fleetlog.actors.instance.recorder import Recorder
from fleetlog.events.event import Record
from fleetlog.events.log.file import LogFile
from fleetlog.events.log.protocol import Append, strings
from fleetlog.events.runs import RunStarted


class Briefing(Struct, frozen=True):
    records: list[Record]
    env: dict[str, str]
    # The prompt as the log holds it, secrets masked, so that a receipt shows the very text that was sent.
    system: str
    user: str


def brief(log: LogFile, recorder: Recorder, agent: str, append: Append) -> Briefing:
    """If a file had changed, recording it makes the append a conflict, and the agent decides again."""
    recorder.record_settings()
    recorder.record_layers(agent)
    env = recorder.environment(agent)
    records = log.append(append)
    prompt = next(record.event.prompt for record in records if isinstance(record.event, RunStarted))
    return Briefing(records, env, "".join(strings(log, prompt.system)), "".join(strings(log, prompt.user)))
