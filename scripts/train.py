"""The same as `qse train`."""

import sys

from qse_agents.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
