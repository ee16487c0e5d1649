"""The `chload` command, as a console script and as `python -m chload`."""

import os
import signal
import sys

from . import _native
from ._local import installed_engine


def main() -> int:
    """Run the command line, and return its exit status."""
    # The command handles Ctrl-C itself; Python's handler would add a traceback after it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.environ.setdefault("CHLOAD_PYTHON", sys.executable)
    if folder := installed_engine():
        os.environ.setdefault("CHLOAD_SITE_PACKAGES", folder)
    return _native.run_command(["chload", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
