"""The same as `rcdm test`."""

import sys

from rcdm.cli import main

if __name__ == "__main__":
    main(["test", *sys.argv[1:]])
