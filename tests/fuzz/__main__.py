"""Gives each parser damaged copies of a sample. It must read or refuse each one, soon and in little memory."""

import argparse
import resource
import sys
import warnings
from pathlib import Path

from tests.fuzz.runs import fuzz
from tests.fuzz.targets import TARGETS

MAX_BYTES = 1 << 30

parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
parser.add_argument("names", nargs="*", metavar="TARGET", help=f"Default: all of {', '.join(TARGETS)}")
parser.add_argument("--seed", type=int, required=True)
parser.add_argument("--runs", type=int, required=True, help="For each target")
options = parser.parse_args()
if unknown := set(options.names) - TARGETS.keys():
    parser.error(f"there is no target {min(unknown)}; choose from {', '.join(TARGETS)}")

resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
warnings.simplefilter("error", RuntimeWarning)  # numpy's overflows, which a user would see
warnings.simplefilter("ignore", SyntaxWarning)  # numpy parses an array's header as Python
failed = 0
for name in options.names or TARGETS:
    outcomes = fuzz(TARGETS[name], options.seed, options.runs, Path("build/fuzz", name))
    print(f"{name:20}", *(f"{outcomes[kind]:7} {kind}" for kind in ("read", "refused", "failed")), flush=True)
    failed += outcomes["failed"]
sys.exit(f"{failed} runs failed; their inputs are under build/fuzz." if failed else 0)
