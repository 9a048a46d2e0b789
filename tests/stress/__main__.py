"""`python -m tests.stress [PART…] [OPTION…]` runs what is too long for the test suite."""

import os
import sys
from argparse import ArgumentParser
from pathlib import Path

import pytest

PARTS = {"kills": "kills.py", "disk": "disk.py", "clock": "clock.py", "limits": "limits.py", "fuzz": "test_fuzz.py"}
PARTS |= {"logins": "logins.py", "steers": "steers.py", "worktrees": "../actors/operations/changes/test_no_loss.py"}
PARTS |= {"bill": "../actors/agent/spending/test_bill.py"}
PARTS |= {
    "telegram": "../actors/connectors/telegram/test_delivery.py::test_many_messages_through_kills_and_failing_calls"
}

parser = ArgumentParser(prog="python -m tests.stress")
parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; all by default")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--kills", type=int, default=200)
parser.add_argument("--examples", type=int, default=10_000, help="for each parser")
parser.add_argument("--races", type=int, default=50, help="for a login, with each CLI")
parser.add_argument("--worktrees", type=int, default=300, help="each with random git actions and kills")
parser.add_argument("--steers", type=int, default=200)
parser.add_argument("--posts", type=int, default=1000, help="through Telegram")
parser.add_argument("--runs", type=int, default=500, help="whose cost is compared with the stand-in model's bill")
asked = parser.parse_args()
if unknown := set(asked.parts) - set(PARTS):
    parser.error(f"There is no part {min(unknown)}. Choose from {', '.join(PARTS)}.")

os.environ.update(STRESS_WORKTREES=str(asked.worktrees), STRESS_POSTS=str(asked.posts), STRESS_RUNS=str(asked.runs))
os.environ.update(STRESS_SEED=str(asked.seed), STRESS_KILLS=str(asked.kills), STRESS_EXAMPLES=str(asked.examples))
os.environ.update(STRESS_RACES=str(asked.races), STRESS_STEERS=str(asked.steers))
files = [str(Path(__file__).parent / PARTS[part]) for part in asked.parts or PARTS]
sys.exit(pytest.main(["-n0", "-qs", "--tb=short", "--timeout=3600", f"--hypothesis-seed={asked.seed}", *files]))
