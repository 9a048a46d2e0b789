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
_MAX_REQUEST_BYTES = 2**20


def serve(listening: socket.socket, work: Callable[[], None]) -> NoReturn:
    """Fork a worker for each request, for ever. This process must have no other thread, and no open database."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that no fork stays as a zombie
    gc.freeze()  # a collection would write to every object, and so copy its page
    while True:
        with listening.accept()[0] as client:
            request, descriptors, _, _ = socket.recv_fds(client, _MAX_REQUEST_BYTES, 3)
        if request and not os.fork():
            listening.close()
            _become_worker(request, descriptors)
            work()
            sys.exit()
        for descriptor in descriptors:
            os.close(descriptor)


def _become_worker(request: bytes, descriptors: list[int]) -> None:
    """Take on the arguments, the environment and the standard streams of the process that asked for the fork."""
    sys.argv, env = marshal.loads(request)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setpgid(0, 0)  # the raylet ends a worker's whole group
    for number, descriptor in enumerate(descriptors):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.environ.update(env)


if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        connection.connect(os.environ[SOCKET])
        ray_variables = {
            name: value for name, value in os.environ.items() if name.startswith(("RAY_", "GRPC_", "OMP_"))
        }
        socket.send_fds(connection, [marshal.dumps((sys.argv, ray_variables))], [0, 1, 2])
