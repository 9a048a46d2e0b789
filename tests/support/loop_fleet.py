"""The live fleet that the tests of the built-in loop, the web app and the REPL share."""

from contextlib import ExitStack

from tests.support.programs import SANDBOX
from tests.support.servers.model_server import MODELS, UNKNOWN_MODEL, ModelServer
from tests.support.terminal import Terminal

SETTINGS = f"""
[http]
port = 0

[agents.ada]
runner = "api"
sandbox = "{SANDBOX}"
model = "medium"

[agents.bo]
runner = "api"
sandbox = "{SANDBOX}"
model = "{MODELS[3]}"
approval_wait = "1s"

[models]
local = "{MODELS[3]}"
large = "anthropic:{UNKNOWN_MODEL}"
"""


class LoopFleet:
    """A fleet whose agents run on the built-in loop, with its model server. It can be started again once stopped."""

    def __init__(self):
        self.terminal = None
        self.models = None
        self._stack = ExitStack()

    def start(self, folder):
        with ExitStack() as stack:
            models = stack.enter_context(ModelServer())
            fleetlog = stack.enter_context(Terminal(folder))
            fleetlog("init", "--non-interactive")
            (file := fleetlog.instance.settings_file).write_text(file.read_text() + SETTINGS)
            models.provide(fleetlog)
            fleetlog("up", "--detach")
            self._stack = stack.pop_all()
        self.terminal = fleetlog
        self.models = models

    def stop(self):
        self.terminal = None
        self._stack.close()
