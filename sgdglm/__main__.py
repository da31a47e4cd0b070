"""`python -m sgdglm`."""

import sys

from sgdglm._cli import main

if __name__ == "__main__":
    sys.exit(main())
