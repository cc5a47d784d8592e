"""The `weft` command."""

import os
import sys
from pathlib import Path

from weft import _native


def main() -> None:
    """Becomes the native program, so that no Python is left in the process."""
    program = Path(_native.__file__).parent / "bin" / "weft"
    os.environ.setdefault("WEFT_PYTHON", sys.executable)
    os.execv(program, [str(program), *sys.argv[1:]])


if __name__ == "__main__":
    main()
