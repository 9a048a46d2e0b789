import re
import subprocess
import sys
from pathlib import Path

import fleetlog.events


def test_importing_the_codec_alone_makes_every_event_known():
    sources = "".join(file.read_text() for file in Path(fleetlog.events.__file__).parent.glob("*.py"))
    probe = "from fleetlog.events.log.codec import EVENT_TYPES; print(*EVENT_TYPES)"
    known = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout.split()
    assert set(known) == set(re.findall(r'tag="(\w+\.\w+)"', sources)) != set()
