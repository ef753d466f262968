"""Running the command as a user does."""

import subprocess
import sys


def sameid(*arguments, status=0, **options):
    """The finished process, which must have ended with this status and without a traceback."""
    command = [sys.executable, "-m", "sameid", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done
