"""`python -m rcdm`, for launchers such as `torchrun -m`."""

from rcdm.cli import main

if __name__ == "__main__":
    main()
