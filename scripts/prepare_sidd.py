"""The same as `rcdm prepare sidd`."""

import sys

from rcdm.cli import main

if __name__ == "__main__":
    main(["prepare", "sidd", *sys.argv[1:]])
