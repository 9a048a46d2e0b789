"""The spec of the `acp` runner, which depends on the program that an agent's command starts."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from fleetlog.actors.agent.runners.acp.output import AcpOutputParser
from fleetlog.actors.agent.runners.spec import RunnerSpec
from fleetlog.actors.operations.budget.prices import Tariff


def acp_spec(clis: Sequence[RunnerSpec]) -> RunnerSpec:
    """Return the runner's spec. A command that starts one of `clis` has that CLI's login, settings and sessions."""

    def for_command(command: Sequence[str]) -> RunnerSpec:
        program = Path(command[0]).name if command else None
        cli = next((each for each in clis if each.name == program and each.over_acp), None)
        if not (cli and cli.over_acp):
            return replace(spec, run=lambda *run: AcpOutputParser(*run).converse(command))
        known = ("login", "tariff", "model_hosts", "settings", "home_files")
        return replace(spec, run=cli.over_acp, **{name: getattr(cli, name) for name in known})

    spec = RunnerSpec(
        name="acp",
        run=lambda request, report, cancel: for_command(request.command).run(request, report, cancel),
        for_command=for_command,
        tariff=lambda _request: Tariff("acp"),
        keeps_system_prompt=True,
    )
    return spec
