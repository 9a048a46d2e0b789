"""The backups that each released format is tested on, and the making of one for the current format."""

import json
import shutil
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from fleetlog.actors.operations.audit.backup import back_up
from fleetlog.actors.operations.runs.receipts import receipt, receipt_as_dict
from fleetlog.events.log.database import FORMAT
from tests.simulation.world import World
from tests.support.terminal import Terminal

FOLDER = Path(__file__).parent
RELEASED = sorted(int(file.stem) for file in FOLDER.glob("*.zip"))


def make(folder):
    """Write FORMAT.zip, the backup of a simulated fleet, and FORMAT.json, what that fleet said of itself."""
    with TemporaryDirectory() as scratch, Terminal(Path(scratch)) as fleetlog:
        fleetlog.root.mkdir()
        with closing(World(fleetlog.root, seed=1)) as world:
            world.storm()
            world.calm()
        fleetlog("vault", "write", "--content", "Green tea.")
        fleetlog("audit", "redact", fleetlog("send", "ada", "Erase this.").stdout.strip(), "--yes")
        runs = [run["id"] for run in fleetlog.json("runs")]
        expected = {
            "messages": fleetlog.json("memory", "stats")["messages"],
            "facts": [fact["content"] for fact in fleetlog.json("vault", "list")],
            "tasks": {task["id"]: task["status"] for task in fleetlog.json("task", "list", "--status", "all")},
        }
        with fleetlog.caller() as caller:
            receipts = {run: receipt_as_dict(caller.log, receipt(caller, run)) for run in runs}
            # The log records where a backup goes, and must not name the checkout.
            expected["head"] = back_up(caller, backup := Path(scratch, f"{FORMAT}.zip"), with_env=False).head
        shutil.copyfile(backup, folder / backup.name)
    expected["runs"] = {
        run: [each["outcome"], each["reply"], each["cost_usd"], len(each["prompt"]["user"])]
        for run, each in receipts.items()
    }
    (folder / f"{FORMAT}.json").write_text(json.dumps(expected) + "\n")
