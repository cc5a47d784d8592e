"""Usage: press_tab.py SHELL KEYS...

Types `weft KEYS` at an interactive shell with Weft's completion, and prints the arguments that each line came to.
"""

import os
import pty
import select
import sys
import time
from pathlib import Path

SHELLS = {
    "bash": (["bash", "--norc"], "source <(weft completion bash)"),
    "zsh": (["zsh", "-f"], "bindkey -e; autoload -U compinit; compinit -u -D; source <(weft completion zsh)"),
    "fish": (["fish", "--no-config"], "weft completion fish | source"),
}
HOME_KEY = "\x01"

command, setup = SHELLS[sys.argv[1]]
typed = Path(f"typed-in-{sys.argv[1]}").resolve()
child, terminal = pty.fork()
if child == 0:
    os.execvpe(command[0], command, os.environ | {"HOME": str(Path.cwd()), "TERM": "vt100"})


def enter(keys: str) -> None:
    """Waits until the line has run, since the terminal itself would take keys that came meanwhile."""
    size = typed.stat().st_size
    os.write(terminal, f"{keys}\r".encode())
    deadline = time.monotonic() + 120
    screen = b""
    while select.select([terminal], [], [], 0.05)[0] or typed.stat().st_size == size:
        assert time.monotonic() < deadline, screen
        if select.select([terminal], [], [], 0)[0]:
            screen += os.read(terminal, 4096)


typed.write_text("")
enter(f"{setup}; echo >>'{typed}'")
for keys in sys.argv[2:]:
    enter(f"weft {keys} >>'{typed}'{HOME_KEY}echo ")
os.close(terminal)
os.waitpid(child, 0)
print(typed.read_text().lstrip().replace("weft ", ""), end="")
