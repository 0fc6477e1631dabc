"""The same as `qse evaluate`."""

import sys

from qse_agents.cli import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
