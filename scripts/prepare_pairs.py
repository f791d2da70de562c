"""The same as `rcdm prepare pairs`."""

import sys

from rcdm.cli import main

if __name__ == "__main__":
    main(["prepare", "pairs", *sys.argv[1:]])
