"""Which instance a command works on, and in whose name."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.locate import locate, trust
from fleetlog.actors.operations.caller import Caller, open_own_caller
from fleetlog.actors.operations.chat.secret_notice import secret_notice
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.replay import time_travel
from fleetlog.cli.output import note, warn
from fleetlog.events.errors import Refused
from fleetlog.events.rules.fleet.predecessors import must_keep_old_cap, unread_variables
from fleetlog.events.rules.parsing.times import format_resolved
from fleetlog.events.text import Text, first_few

chosen_root: Path | None = None


def instance() -> Instance:
    """Return the instance that the command works on."""
    return locate(chosen_root)


def ensure_instance() -> bool:
    """Create the instance and a first agent if there is no instance. Return True if that made an agent that can run."""
    from fleetlog.actors.operations.fleet.creation import HOW_TO_GET_A_RUNNER, create_first_agent, create_instance

    found = instance()
    if found.exists() or not create_instance(found):
        return False
    with as_caller() as caller:
        note(f"Created an instance in {found.root}.")
        first = create_first_agent(caller)
        note(f"Its first agent is {first}." if first else HOW_TO_GET_A_RUNNER)
        return bool(first) and report_new_agent(caller, str(first))


def report_new_agent(fleet: OpenInstance, agent: str) -> bool:
    """Say which key a new agent has and what its sandbox shows, or how to get one. False if it cannot run yet."""
    from fleetlog.actors.host.sandbox.availability import sandbox_problem

    settings = fleet.settings.agents[agent]
    if settings.env:
        note(f"{settings.runner} has no login here, so {agent} is granted {' and '.join(settings.env)}.")
    if settings.sandbox != "bwrap":
        return True
    if problem := sandbox_problem(agent):
        warn(problem)
    else:
        note("It runs in a sandbox, with its work directory and your tools, and without your keys and documents.")
    return not problem


@contextmanager
def as_caller(
    at: str | None = None, *, despite_broken_settings: bool = False, starts_work: bool = False
) -> Iterator[Caller]:
    """Open the instance as the operator or, inside one of the fleet's runs, as that run's agent.

    Commands that inspect or stop the fleet go on with the last good settings. The others refuse a broken fleet.toml.
    """
    with unchecked_caller() as caller:
        if problem := caller.recorder.problem:
            if not despite_broken_settings:
                raise Refused(problem)
            warn(f"{problem} The last good settings stay in force.")
        if starts_work:
            _heed_old_variables(caller)
        shown = time_travel.as_of(caller, at)
        yield shown
        if at is not None:
            note_time(caller, "As of", shown.now())


def _heed_old_variables(caller: Caller) -> None:
    """Before work is started, warn of a predecessor's variables, and refuse to pass over its cap."""
    if not caller.principal.agent:
        must_keep_old_cap(caller.settings, caller.recorder.variables)
        for sentence in unread_variables(caller.settings, caller.recorder.variables):
            warn(sentence)


def project_typed(fleet: OpenInstance, typed: str) -> Path:
    """Return the real folder of a registered project's name, or of a path, which may be gone."""
    from fleetlog.actors.instance.projects import project_path

    if not typed.strip() or "\0" in typed:
        raise Refused("That names no project. Give its folder, or its name under [projects].")
    if known := fleet.settings.projects.get(typed.strip().lower()):
        return project_path(fleet.instance, known)
    return Path(os.path.realpath(os.path.expanduser(typed)))  # noqa: PTH111 - it leaves an unknown ~user alone


def project_to_look_in(caller: Caller, typed: str) -> Path:
    """Return the folder that a filter names. A bare name may also be that of an imported session's folder."""
    from fleetlog.actors.operations.runs.transcripts import imported_projects

    folder, name = project_typed(caller, typed), typed.strip().lower()
    if "/" in typed or name in caller.settings.projects or os.path.isdir(folder):  # noqa: PTH112 - it never raises
        return folder
    named = [each for each in imported_projects(caller) if Path(each).name.lower() == name]
    if len(named) > 1:
        raise Refused(f"Several projects are called {typed[:60]!r}. Give the folder: {first_few(named)}.")
    if not named:
        raise Refused(f"There is no project {typed[:60]!r}. Give the path of its folder, which may be gone.")
    return Path(named[0])


def note_time(fleet: OpenInstance, label: str, time: datetime | None) -> None:
    """Say on stderr how a typed time was understood, if one was typed."""
    if time:
        note(f"{label} {format_resolved(time, fleet.zone)}.")


def warn_of_secrets(fleet: OpenInstance, *texts: str | Text | None, agent: str | None = None) -> None:
    """Tell the sender if a secret in these texts was masked."""
    if notice := secret_notice(fleet, *texts, agent=agent):
        warn(notice)


@contextmanager
def unchecked_caller() -> Iterator[Caller]:
    """Open the instance without checking fleet.toml, for commands that deal with a broken one themselves."""
    with open_own_caller(instance()) as caller:
        trust(caller.instance)
        yield caller


@contextmanager
def fleet_running(caller: Caller, purpose: str) -> Iterator[None]:
    """Make sure that the fleet runs during the block.

    A fleet that was down is stopped again by the last command that uses it, so that it never works on unattended.
    """
    from fleetlog.actors.operations.fleet.borrowing import FleetLoan

    if caller.principal.agent and caller.instance.is_running():  # a run's command ends with the fleet
        yield
        return
    must_keep_old_cap(caller.settings, caller.recorder.variables)
    loan = FleetLoan(caller)
    loan.begin(
        lambda: note(f"The fleet is down, so it runs for {purpose} only. `fleetlog up --detach` keeps it running.")
    )
    is_interrupted = False

    def say_why_it_waits() -> None:
        if is_interrupted:
            note(f"Stopping the fleet. Open runs have {caller.settings.fleet.drain.total_seconds():g} s to finish.")

    try:
        yield
    except KeyboardInterrupt:
        is_interrupted = True
        raise
    finally:
        loan.end(say_why_it_waits)
