"""`python -m tvmlite`: the command line."""

import sys

from tvmlite._commands.grammar import main

if __name__ == "__main__":
    sys.exit(main())
