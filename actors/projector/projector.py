"""The projector: owns the views while the fleet is up, keeps them level with the log, and answers queries."""

import fcntl
import time
from contextlib import closing, suppress
from socketserver import StreamRequestHandler, ThreadingUnixStreamServer
from threading import Lock, Thread

import msgspec
import structlog

from fleetlog.actors.instance.folder import Instance
from fleetlog.events.errors import Refused, StorageFailed
from fleetlog.events.log.file import LogFile
from fleetlog.events.log.folds import Folds
from fleetlog.events.rules.fleet.control import ControlState
from fleetlog.projections.requests import ViewRequest, ViewResponse, replies
from fleetlog.projections.store import ViewStore

# A hundred events cost a view little more than one, and a query catches up for itself.
_GATHER_S = 0.5
_DISK_RETRY_S = 10


def project(instance: Instance, log: LogFile) -> None:
    """Run until the fleet stops."""
    with instance.views_lock.open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with closing(ViewStore(instance.views_file, log)) as store:
            turn = Lock()
            instance.views_socket.unlink(missing_ok=True)
            with _QueryServer(instance, store, turn) as server:
                Thread(target=server.serve_forever, args=(3600,), daemon=True).start()
                _follow(store, turn, Folds(log))
                instance.views_socket.unlink()
            turn.acquire()  # for good: the file is about to close


def _follow(store: ViewStore, turn: Lock, folds: Folds) -> None:
    control, more = folds.add(ControlState()), False
    while not control.stopping_since:
        time.sleep(0.001 if more else _GATHER_S)
        folds.catch_up()
        try:
            with turn:
                more = store.advance()
        except StorageFailed as failure:
            structlog.get_logger().error("the views are behind", problem=str(failure))
            time.sleep(_DISK_RETRY_S)


class _QueryServer(ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, instance: Instance, store: ViewStore, turn: Lock) -> None:
        super().__init__(str(instance.views_socket), _QueryHandler)
        self.store, self.turn = store, turn


class _QueryHandler(StreamRequestHandler):
    server: _QueryServer

    def handle(self) -> None:
        with suppress(ConnectionError):
            try:
                request = msgspec.json.decode(self.rfile.readline(), type=ViewRequest)
                for reply in replies(self.server.store, request, self.server.turn):
                    self._send(reply)
            except Refused as refusal:
                self._send(ViewResponse(0, refusal=str(refusal)))
            except Exception as error:  # noqa: BLE001 - with no reply, the asker would ask again for ever
                self._send(ViewResponse(0, refusal=f"The projector failed ({error!r}). Run `fleetlog down` and `up`."))

    def _send(self, reply: ViewResponse) -> None:
        self.wfile.write(msgspec.json.encode(reply) + b"\n")
