"""Run every benchmark and long validation, in turn.

Give the interpreter of an environment with pogema to include that peer.
"""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
NOT_SCRIPTS = ("all", "timing", "pogema_moves")

if __name__ == "__main__":
    failed = []
    for script in sorted(path for path in HERE.glob("*.py") if path.stem not in NOT_SCRIPTS):
        print(f"\n===== {script.name}", flush=True)
        if subprocess.run(
            [sys.executable, script, *sys.argv[1:2] * (script.stem == "warehouse")], check=False
        ).returncode:
            failed.append(script.name)
    sys.exit(f"These failed: {', '.join(failed)}" if failed else 0)
