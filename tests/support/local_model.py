"""A real Ollama with a small real model. `python -m tests.support.local_model` fetches the model and imports it."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from fleetlog.actors.host.processes import end_trees
from tests.support.terminal import eventually

TOOLS = Path(__file__).parents[2] / ".ci/tools"
PROGRAM, STORE, MODEL = TOOLS / "ollama/bin/ollama", TOOLS / "ollama-models", "smollm2"
_IMPORTED = STORE / "imported"
_FILES = ("model.safetensors", "config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json")


@contextmanager
def ollama(home, *, is_importing=False):
    if not (is_importing or _IMPORTED.exists()):
        pytest.skip("needs the program ollama and its model, which `.ci/run` installs")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    # Without OLLAMA_NO_CLOUD, it asks its makers' site for models to recommend.
    env = {
        "HOME": str(home),
        "OLLAMA_HOST": "{}:{}".format(*address),
        "OLLAMA_MODELS": str(STORE),
        "OLLAMA_NO_CLOUD": "1",
    }
    server = psutil.Popen([PROGRAM, "serve"], env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def listens():
        with socket.socket() as client:
            return not client.connect_ex(address)

    try:
        eventually(listens)
        yield f"http://{env['OLLAMA_HOST']}"
    finally:
        end_trees(lambda: [server])
        server.wait()


def fetch():
    from huggingface_hub import hf_hub_download

    with tempfile.TemporaryDirectory() as folder, ollama(folder, is_importing=True) as url:
        (source := Path(folder, "source")).mkdir()
        for name in _FILES:
            shutil.copyfile(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", name), source / name)
        # One thread, since several spin against each other on a busy machine.
        (source / "Modelfile").write_text("FROM .\nPARAMETER temperature 0\nPARAMETER num_thread 1\n")
        env = {"HOME": folder, "OLLAMA_HOST": url, "PATH": os.defpath}
        subprocess.run([PROGRAM, "create", MODEL], cwd=source, env=env, check=True, capture_output=True)
    _IMPORTED.touch()


if __name__ == "__main__" and not _IMPORTED.exists():
    fetch()
