"""Starting a run: one call records its files and its start, and returns all that its runner needs."""

from msgspec import Struct

from fleetlog.actors.instance.assets.layers import AssetLayer
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.mcp_servers import McpServerConfig
from fleetlog.actors.instance.providers import ModelEndpoint
from fleetlog.actors.instance.recorder import ConfigRecorder
from fleetlog.actors.instance.run_tokens import run_token
from fleetlog.events.event import Record
from fleetlog.events.log.file import LogFile
from fleetlog.events.log.protocol import AppendRequest, strings
from fleetlog.events.runners import traits_of
from fleetlog.events.runs import RunStarted
from fleetlog.events.tasks import SCRIPTS


class RunInputs(Struct, frozen=True):
    records: list[Record]
    env: dict[str, str]
    # The prompt as the log holds it, secrets masked, so that a receipt shows the very text that was sent.
    system: str
    user: str
    servers: list[McpServerConfig]  # for MCP, beside the fleet's own
    token: str | None  # for that
    endpoint: ModelEndpoint | None  # of the api runner's model
    layers: list[AssetLayer]
    problem: str | None = None  # which came up once the start was recorded, and fails the run


def begin_run(
    instance: Instance, log: LogFile, recorder: ConfigRecorder, agent: str, append: AppendRequest
) -> RunInputs:
    """If a file had changed, recording it makes the append a conflict, and the agent decides again."""
    recorder.record_settings()
    recorder.record_layers(agent)
    env, (servers, their_env) = recorder.environment(agent), recorder.mcp_servers(agent)
    wish = next(event for event in append.events if isinstance(event, RunStarted))
    endpoint = recorder.endpoint(agent, wish.model or "") if traits_of(wish.runner).calls_model else None
    layers = [] if agent == SCRIPTS else recorder.layers()
    records = log.append(append)
    started = next(record.event for record in records if isinstance(record.event, RunStarted))
    system, user = ("".join(strings(log, half)) for half in (started.prompt.system, started.prompt.user))
    return RunInputs(
        records, their_env | env, system, user, servers, run_token(instance, agent, started.run), endpoint, layers
    )
