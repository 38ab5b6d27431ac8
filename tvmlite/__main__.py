"""`python -m tvmlite`: the command line."""

import sys

from tvmlite._cli import main

if __name__ == "__main__":
    sys.exit(main())
