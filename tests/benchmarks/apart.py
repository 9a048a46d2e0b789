"""Measures in a process of its own, since Ray takes over the one that starts it."""

import subprocess
import sys


def figures_from(module, argument):
    done = subprocess.run([sys.executable, "-m", module, argument], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [float(figure) for figure in done.stdout.splitlines()[-1].split()]
