"""Run every benchmark and long validation, in turn.

Give the interpreter of an environment with pogema to include that peer.
"""

import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent
NOT_SCRIPTS = ("all", "timing", "pogema_moves")

if __name__ == "__main__":
    failed = []
    for script in sorted(path for path in HERE.glob("*.py") if path.stem not in NOT_SCRIPTS):
        print(f"\n===== {script.name}", flush=True)
        started, arguments = time.monotonic(), sys.argv[1:2] * (script.stem == "warehouse")
        failed += [script.name] * bool(subprocess.run([sys.executable, script, *arguments], check=False).returncode)
        print(f"===== {time.monotonic() - started:.0f} s", flush=True)
    sys.exit(f"These failed: {', '.join(failed)}" if failed else 0)
