"""The `skills list` and `skills test` commands."""

import os
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from fleetlog.actors.instance.assets.adopted import adopted_layers
from fleetlog.actors.instance.assets.adopted_servers import AdoptedServer
from fleetlog.actors.instance.assets.catalogue import PromptAssetCatalogue, find_asset, read_catalogue
from fleetlog.actors.instance.mcp_servers import unenforced_tool_list
from fleetlog.actors.operations.fleet.settings import default_agent
from fleetlog.actors.operations.runs.assets import layers_at
from fleetlog.cli.arguments import Format, Project, duration
from fleetlog.cli.context import as_caller, fleet_running
from fleetlog.cli.output import escape_controls, note, one_line, print_json, print_table, say, warn
from fleetlog.events.errors import Refused, did_you_mean
from fleetlog.events.quantities import counted
from fleetlog.events.rules.parsing.slash import LONGEST_NAME
from fleetlog.events.settings import RunnerName

app = typer.Typer()
commands = typer.Typer(help="Skills, slash commands and subagents.", no_args_is_help=True)
app.add_typer(commands, name="skills")


@commands.command("list")
def list_(
    project: Project = Path(),
    runner: Annotated[
        RunnerName | None, typer.Option(case_sensitive=False, help="Only the subagents that it can have.")
    ] = None,
    output: Format = "text",
) -> None:
    """Show those that count in a folder, each with its layer, and say why any other is left out."""
    with as_caller() as caller:
        layers = layers_at(caller, project.resolve())
        found = read_catalogue(layers)
        servers, servers_left_out = caller.recorder.adopted_servers(layers)
        unadopted = [each for each in ("claude", "codex") if each not in caller.settings.assets.adopt]
    if runner:
        found = _for_runner(found, runner)
    rows = [
        {"kind": kind, "name": each.name, "origin": each.layer, "file": str(each.file), "description": each.description}
        for kind, each in found.listed()
    ]
    if output == "json":
        print_json(rows)
    elif rows:
        header = ("kind", "name", "origin", "description")
        print_table(
            header, ([one_line(row[key], LONGEST_NAME if key == "name" else 70) for key in header] for row in rows)
        )
    else:
        note("There is none. A skill is .agents/skills/NAME/SKILL.md, in your home, the instance or a project.")
    if output != "json" and (unused := [*read_catalogue(adopted_layers(unadopted, os.environ)).listed()]):
        note(f"Not in use: {len(unused):,} of Claude Code's or Codex's. `fleetlog migrate claude` adds them.")
    for each in (*found.left_out, *servers_left_out):
        if each.is_fault:
            warn(each.message)
        else:
            note(f"Left out: {escape_controls(each.message)}")
    for reason in _servers_withheld(servers, runner) if runner else ():
        note(f"Left out: {escape_controls(reason)}")
    partly_applied = [(f"/{name}", each.unapplied_keys) for name, each in found.slash_commands.items()]
    partly_applied += [(f"the MCP server {name}", each.unapplied_keys) for name, each in servers.items()]
    for subject, keys in partly_applied:
        if keys:
            note(f"Not applied: {', '.join(keys)} of {escape_controls(subject)}.")
    for org in (layer.root for layer in layers if layer.name == "org" and not layer.root.is_dir()):
        warn(f"The org's folder {org} is not there. Correct assets.org.")


def _for_runner(found: PromptAssetCatalogue, runner: RunnerName) -> PromptAssetCatalogue:
    from fleetlog.actors.agent.runners.assets import with_enforced_limits
    from fleetlog.actors.agent.runners.registry import RUNNERS

    spec = RUNNERS[runner]
    kept, _ = with_enforced_limits(
        found, runner, spec.can_deny_tool, lambda each: spec.loads_subagent(each, os.environ)
    )
    return kept


def _servers_withheld(servers: dict[str, AdoptedServer], runner: RunnerName) -> list[str]:
    from fleetlog.actors.agent.runners.registry import RUNNERS

    reasons = (unenforced_tool_list(name, each.settings, runner) for name, each in servers.items())
    return [] if RUNNERS[runner].limits_mcp_tools else list(filter(None, reasons))


@commands.command("test")
def run_test(
    skill: Annotated[str | None, typer.Argument(help="Every skill that has tests if left out.")] = None,
    agent: Annotated[str | None, typer.Option(help="The default agent if left out.")] = None,
    model: Annotated[str | None, typer.Option(help="In place of the agent's own.")] = None,
    judge: Annotated[str | None, typer.Option(metavar="MODEL", help="Also have this model judge each answer.")] = None,
    timeout: Annotated[str, typer.Option(metavar="DURATION", help="For one test.")] = "10m",
    project: Project = Path(),
    output: Format = "text",
) -> None:
    """Give a model each prompt in a skill's tests/*.json, and check what it says and calls."""
    from fleetlog.actors.operations.skills.skill_tests import SkillTester, cases_of

    with as_caller() as caller:
        found = read_catalogue(layers_at(caller, project.resolve()))
        named = find_asset(found.skills, skill) if skill else None
        if skill and not named:
            hint = did_you_mean(skill, found.skills) or " `fleetlog skills list` shows them, and any that is broken."
            raise Refused(f"There is no skill {skill!r}.{hint}")
        chosen = [named] if named else found.skills.values()
        cases = [(each, name, case) for each in chosen for name, case in cases_of(each).items()]
        if not cases:
            raise Refused("There is no test. Put a prompt and what to expect in the skill's tests/NAME.json.")
        name = caller.known_agent(agent) if agent else default_agent(caller)
        tester = SkillTester(caller, name, model, judge, duration(timeout) or timedelta(0))
        verdicts = []
        show = note if output == "json" else say
        with fleet_running(caller, "these tests"):
            for case in cases:
                verdict = tester.run_test(*case)
                verdicts.append(verdict)
                mark = typer.style("pass", fg="green") if verdict.passed else typer.style("FAIL", fg="red")
                lines = (f"{verdict.skill}/{verdict.test} ({verdict.run})", *(f"  {each}" for each in verdict.failures))
                show(f"{mark} " + escape_controls("\n".join(lines)))
    if output == "json":
        print_json(verdicts)
    if failed := sum(not verdict.passed for verdict in verdicts):
        raise Refused(
            f"{failed} of {counted(len(verdicts), 'test')} failed. `fleetlog replay RUN` shows what the model did."
        )
