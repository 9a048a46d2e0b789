"""A running fleet, as a test sees it."""

import os
import signal
from datetime import timedelta

import psutil

from fleetlog.actors.host.processes import find_marked, is_alive
from fleetlog.actors.instance.folder import FLEET_MARK
from fleetlog.actors.instance.process_registry import read_registry
from fleetlog.actors.operations.chat.messages import send_message
from fleetlog.actors.operations.runs.composing import SendOptions
from fleetlog.events.control import FleetResumed
from fleetlog.events.log.file import SqliteEventLog, utc_now
from fleetlog.events.log.protocol import AppendRequest, EventFilter, read_string, scan
from tests.support.terminal import eventually

# Runs the last line of its prompt as Python, so each test says in its message what the agent does.
OBEDIENT = """
import os, subprocess, sys, time
prompt = sys.stdin.buffer.read().decode()
exec(prompt.rpartition("\\n")[2])
"""


def send(fleetlog, agent, text, **options):
    with fleetlog.caller() as caller:
        return send_message(caller, SendOptions(agent=agent, **options), text)


def records(fleetlog, *types):
    with fleetlog.caller() as caller:
        return list(scan(caller.log, EventFilter(types=types or None)))


def wait_for(fleetlog, *types, **fields):
    """The first event of these types that has these fields."""

    def found():
        events = (record.event for record in records(fleetlog, *types))
        return next((e for e in events if all(getattr(e, key) == value for key, value in fields.items())), None)

    return eventually(found)


def closing(fleetlog, seq):
    return wait_for(fleetlog, "message.replied", "message.failed", reply_to=seq)


def said(fleetlog, text):
    with fleetlog.caller() as caller:
        return read_string(caller.log, text)


def ask(fleetlog, agent, text, **options):
    closed = closing(fleetlog, send(fleetlog, agent, text, **options))
    assert closed.type == "message.replied", said(fleetlog, closed.reason)
    return said(fleetlog, closed.text)


def pid_of(fleetlog, name):
    def found():
        registry = read_registry(fleetlog.instance)
        pid = registry and (registry.supervisor if name == "supervisor" else registry.pids.get(name))
        return pid if pid and not is_gone(pid) else None

    return eventually(found)


def is_gone(pid):
    try:
        return not is_alive(psutil.Process(pid))
    except psutil.NoSuchProcess:
        return True


def kill(fleetlog, name):
    os.kill(pid := pid_of(fleetlog, name), signal.SIGKILL)
    eventually(lambda: is_gone(pid))
    return pid


def fleet_processes(fleetlog):
    return [process for process in find_marked({FLEET_MARK: fleetlog.instance.id}) if is_alive(process)]


def date_ahead(fleetlog):
    """As if the clock had been a day fast, and was then put right."""
    with SqliteEventLog(fleetlog.instance.log_file, clock=lambda: utc_now() + timedelta(days=1)) as log:
        log.append(AppendRequest([FleetResumed()], "operator"))
