"""Ray's workers are forks of one process that has loaded their code. They start at once, and share its memory.

Run as a script, this file is what the raylet takes for a worker. It only asks for a fork, so it loads no package.
"""

import gc
import marshal
import os
import signal
import socket
import sys
from collections.abc import Callable
from typing import NoReturn

SOCKET = "FLEETLOG_FORKS"  # the variable that names it
_MOST_BYTES = 2**20


def serve(listening: socket.socket, work: Callable[[], None]) -> NoReturn:
    """This process must have no thread, and no open database."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that no fork stays as a zombie
    gc.freeze()  # a collection would write to every object, and so copy its page
    while True:
        with listening.accept()[0] as asker:
            wish, ends, _, _ = socket.recv_fds(asker, _MOST_BYTES, 3)
        if wish and not os.fork():
            listening.close()
            _become(wish, ends)
            work()
            sys.exit()
        for end in ends:
            os.close(end)


def _become(wish: bytes, ends: list[int]) -> None:
    sys.argv, env = marshal.loads(wish)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setpgid(0, 0)  # the raylet ends a worker's whole group
    for number, end in enumerate(ends):
        os.dup2(end, number)
        os.close(end)
    os.environ.update(env)


if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        connection.connect(os.environ[SOCKET])
        own = {name: value for name, value in os.environ.items() if name.startswith(("RAY_", "GRPC_", "OMP_"))}
        socket.send_fds(connection, [marshal.dumps((sys.argv, own))], [0, 1, 2])
