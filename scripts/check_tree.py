"""Checks what the linters cannot: the order of folders, types that share a name, unused using, and the docs' links."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

SOURCE = Path("src/weft")
ARCHITECTURE = Path("docs/architecture.md")


def folder_faults() -> Iterator[str]:
    table = ARCHITECTURE.read_text().split("| Folder | Job |")[1].split("\n\n")[0]
    order = [name for cell in re.findall(r"(?m)^\| (.*?) \|", table) for name in re.findall(r"`(\w+)`", cell)]
    folders = {path.name for path in SOURCE.iterdir() if path.is_dir()}
    for name in sorted(folders ^ set(order)):
        yield f"{ARCHITECTURE}: its table and {SOURCE} disagree about the folder {name}"
    for place, folder in enumerate(order):
        for path in sorted((SOURCE / folder).rglob("*.*")):
            for used in re.findall(r'#include "weft/(\w+)/', path.read_text()):
                if used not in order[: place + 1]:
                    yield f"{path}: {folder} may not include from {used}, which is not above it in {ARCHITECTURE}"


def twin_type_faults() -> Iterator[str]:
    """The linker would silently take one type's inline functions for the other's."""
    seen: dict[tuple[str, str], Path] = {}
    for path in sorted(SOURCE.rglob("*.h")):
        namespaces: list[str] = []
        for line in path.read_text().splitlines():
            if opened := re.match(r"namespace ([\w:]*) ?\{", line):
                namespaces.append(opened[1])
            elif line.startswith("}  // namespace"):
                namespaces.pop()
            elif defined := re.match(r"(?:struct|class|enum class|enum) (\w+)(?: [^;]*)? \{", line):
                first = seen.setdefault(("::".join(namespaces), defined[1]), path)
                if first != path:
                    yield f"{path}: {first} defines {defined[1]} too"


def using_faults() -> Iterator[str]:
    """clang-tidy looks only in the file that it is given, which for a united directory is a list of includes."""
    for path in sorted([*SOURCE.rglob("*.cc"), *Path("tests").rglob("*.cc")]):
        text = path.read_text()
        for name in re.findall(r"(?m)^using [\w:]*::(\w+);", text):
            if len(re.findall(rf"\b{name}\b", text)) == 1:
                yield f"{path}: {name} is declared by using, and never used"


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def link_faults() -> Iterator[str]:
    for page in [Path("README.md"), *sorted(Path("docs").glob("*.md"))]:
        for link in re.findall(r"\]\(([^):\s]+)\)", page.read_text()):
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                yield f"{page}: the link to {link} leads nowhere"


if __name__ == "__main__":
    sys.exit("\n".join([*folder_faults(), *twin_type_faults(), *using_faults(), *link_faults()]) or 0)
