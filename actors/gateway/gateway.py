"""The gateway actor: it holds the port for as long as the settings name it and a run may need it."""

import logging
import socket
import time
from contextlib import suppress
from threading import Thread
from urllib.parse import urlsplit

import structlog

from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.health import ConnectorHealth, write_health
from fleetlog.actors.instance.nodes import NodeAddress
from fleetlog.actors.instance.run_tokens import gateway_url, note_gateway
from fleetlog.actors.operations.caller import open_caller
from fleetlog.events.log.file import LogFile
from fleetlog.events.log.folds import Folds
from fleetlog.events.rules.chat.inbox import Inbox
from fleetlog.events.rules.fleet.configuration import SettingsState
from fleetlog.events.rules.fleet.control import ControlState
from fleetlog.events.settings import HttpSettings

_TICK_S = 0.25
_LAST_ANSWERS_S = 1


class Gateway:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._folds = Folds(LogFile(instance.log_file))
        self._setup, self._control = self._folds.add(SettingsState()), self._folds.add(ControlState())
        self._http = self._setup.settings.http
        # Before the slow imports: a connection that comes meanwhile waits in the socket's queue.
        self._sockets = [self._listen(), *self._listen_for_nodes()]

    def _listen(self) -> socket.socket:
        """Runs need their tools whatever became of the port, so any other will do for them."""
        http, problem = self._http, None
        try:
            listening = _bound(http.host, http.port or self._earlier_port())
        except OSError as error:
            listening = _bound("127.0.0.1", self._earlier_port())
            problem = f"Cannot listen on {http.host}:{http.port} ({error.strerror}). Free it, or set http.port."
        host, port = listening.getsockname()[:2]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        note_gateway(self._instance, url := f"http://{f'[{host}]' if ':' in host else host}:{port}")
        # A second instance on one machine finds the default port taken, and nothing is wrong with that.
        write_health(
            self._instance, ConnectorHealth(name="gateway", problem=None if http == HttpSettings() else problem)
        )
        structlog.get_logger().info("listening", url=url, **({"problem": problem} if problem else {}))
        return listening

    def _listen_for_nodes(self) -> list[socket.socket]:
        """Runs on other machines need the tools too."""
        cluster = self._setup.settings.cluster
        if not (typed := cluster.listen or cluster.ray):
            return []
        host = NodeAddress.of(typed).host if cluster.listen else NodeAddress.of(typed).reached_from()
        listening = _bound(host, urlsplit(gateway_url(self._instance, for_nodes=True) or "").port or 0)
        note_gateway(self._instance, f"http://{host}:{listening.getsockname()[1]}", for_nodes=True)
        return [listening]

    def _earlier_port(self) -> int:
        """That of the gateway's last life, which open runs still use, if it is free."""
        with suppress(OSError), _bound("127.0.0.1", urlsplit(gateway_url(self._instance) or "").port or 0) as probe:
            return int(probe.getsockname()[1])
        return 0

    def run(self) -> None:
        import uvicorn

        from fleetlog.actors.gateway.app import application

        # A library's own log lines can quote a request, and would pass no masker.
        logging.disable(logging.CRITICAL)
        with open_caller(self._instance) as caller:
            options = {"proxy_headers": False, "server_header": False, "log_config": None, "ws": "none"}
            config = uvicorn.Config(application(caller), timeout_graceful_shutdown=_LAST_ANSWERS_S, **options)  # type: ignore[arg-type]
            server = uvicorn.Server(config)
            (serving := Thread(target=server.run, args=(self._sockets,), daemon=True)).start()
            while serving.is_alive() and self._is_wanted():
                time.sleep(_TICK_S)
            server.should_exit = True
            serving.join(_LAST_ANSWERS_S + 1)

    def _is_wanted(self) -> bool:
        self._folds.catch_up()
        if self._control.stopping_since:
            return any(work.run for agent in self._setup.ever for work in self._folds.add(Inbox(agent)).work)
        http = self._setup.settings.http
        return (http.host, http.port) == (self._http.host, self._http.port)


def _bound(host: str, port: int) -> socket.socket:
    bound = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=256)
    # Connections inherit this. Without it, a small write such as a chunk of text can wait 40 ms for the last one's ack.
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return bound
