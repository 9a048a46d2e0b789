"""A script that detaches from its starter, runs a program, and passes on the start of that program's output."""

import ctypes
import os
import subprocess
import sys
from contextlib import suppress

_PR_SET_CHILD_SUBREAPER = 36
_PASSED_ON_BYTES = 2**15  # less than a pipe holds, so that nobody has to read it

if __name__ == "__main__":
    if os.fork():
        os._exit(0)
    os.setsid()
    # Whatever the program leaves behind, such as a container's monitor, stays below this process.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    program = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    bytes_left = _PASSED_ON_BYTES
    while program.stdout and (chunk := os.read(program.stdout.fileno(), 2**16)):
        with suppress(OSError):
            bytes_left -= os.write(1, chunk[:bytes_left])
    program.wait()
