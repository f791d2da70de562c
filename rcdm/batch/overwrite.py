"""Decides whether an existing output is current, may be replaced, or must be left untouched."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rcdm.batch.provenance import PREVIEW_DIGEST, Provenance, read_marker
from rcdm_core.errors import RCDMError


@dataclass(frozen=True)
class OverwritePolicy:
    overwrite: bool  # whether earlier results are replaced; other files never are
    aliases: Mapping[Path, Sequence[Path]]  # see `Plan.aliases`

    def check_output(self, path: Path, expected: Provenance) -> bool:
        """Checks the output path of a result.

        Args:
            path: Where the result is to be written.
            expected: The provenance of the result.

        Returns:
            True if `path` already holds this result, and False if it is to be written.

        Raises:
            RCDMError: `path` holds something that must not be replaced.
        """
        if not path.exists():
            return False
        if not path.is_file() or (actual := read_marker(path)) is None:
            raise RCDMError(
                f"{path} exists and is not an unmodified result of this RCDM version, so it is never replaced: "
                "move it, or choose another -o"
            )
        has_same_input = actual.input_digest == expected.input_digest
        for alias in self.aliases[path]:
            if not has_same_input and alias.is_file() and read_marker(alias) == actual:
                raise RCDMError(f"{path} and {alias} are the same file on this file system: choose another -o")
        if self.overwrite or actual.settings_digest == expected.settings_digest == PREVIEW_DIGEST:
            return False
        if actual != expected:
            cause = "with other settings" if has_same_input else "from another input"
            raise RCDMError(f"{path} was written {cause}: add --overwrite to replace it, or choose another -o")
        return True
