"""What each Ray actor runs. This is the one place where actors are wired to their parts."""

import os
from collections.abc import Callable

from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.runtime.cluster import Actor
from fleetlog.actors.runtime.consumer import LONGEST_WAIT, Consumer
from fleetlog.actors.runtime.lines import send_lines
from fleetlog.actors.runtime.remote_log import RemoteLog
from fleetlog.events.event import agent_stream
from fleetlog.events.log.file import LogFile
from fleetlog.events.log.folds import Folds
from fleetlog.events.log.protocol import Selection
from fleetlog.events.rules.control import Control

# Makes an actor ready, and returns its loop.
Life = Callable[[Instance, RemoteLog], Callable[[], None]]


class Shell:
    """The Ray actor around one life. It holds no state that the log does not."""

    def __init__(self, instance: Instance, log: Actor, home: str) -> None:
        # Ray started under a private HOME. `~` in a setting, and git, mean the operator's.
        os.environ["HOME"] = home
        self._instance = instance
        self._log = RemoteLog(log)
        self._loop: Callable[[], None] = lambda: None

    def begin(self, life: Life) -> int:
        self._loop = life(self._instance, self._log)
        return os.getpid()

    def run(self) -> None:
        self._loop()


def agent(name: str, instance: Instance, log: RemoteLog) -> Callable[[], None]:
    from fleetlog.actors.agent.agent import Agent
    from fleetlog.actors.agent.runners.registry import RUNNERS
    from fleetlog.actors.host.processes import adopt_orphans

    send_lines(instance, agent=name)
    adopt_orphans()
    consumer = Consumer(agent_stream(name), log)
    act = Agent(name, instance, consumer, log, RUNNERS).act
    return lambda: consumer.run(act)


def projector(instance: Instance, log: RemoteLog) -> Callable[[], None]:
    from fleetlog.actors.projector.projector import project

    send_lines(instance, actor="projector")
    # It stays on the head node, beside its own file, and so reads the log's file directly.
    file = LogFile(instance.log_file)
    folds = Folds(file)
    control = folds.add(Control())

    def wait(position: int) -> bool:
        folds.catch_up()
        if not control.stopping_since:
            log.wait(Selection(after=min(position, folds.position), limit=1), LONGEST_WAIT.total_seconds())
        return not control.stopping_since

    return lambda: project(instance, file, wait)
