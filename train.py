"""The same as `rcdm train`."""

import sys

from rcdm.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
