"""Copies the libraries that Weft needs, other than the system's, into an installed tree, with their licences."""

import argparse
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from private_symbols import make_symbols_private

SYSTEM_FOLDER = re.compile(r"(/usr)?/lib(64)?/")
SYSTEM_AUTHORITIES = b"/etc/ssl/certs/ca-certificates.crt"
# Packages that are compiled into Weft, or give it a file that is no library.
OTHER_PACKAGES = {"ca-certificates", "cpp-httplib", "nlohmann_json"}


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def find_libraries(built: list[Path]) -> dict[str, Path]:
    """Each by the name that the loader asks for."""
    libraries = {}
    for name, path in re.findall(r"^\t(\S+) => (.+?)(?: \(0x\w+\))?$", run("ldd", *built), re.MULTILINE):
        if path == "not found":
            sys.exit(f"{name} is needed and cannot be found. Build Weft again.")
        if not SYSTEM_FOLDER.match(path):
            libraries[name] = Path(path).resolve()
    return libraries


def environment_of(library: Path) -> Path | None:
    return next((folder for folder in library.parents if (folder / "conda-meta").is_dir()), None)


def without_paths(content: bytes, environment: Path) -> bytes:
    """conda writes its folder into libraries, padded with zeros. On another machine that may be anyone's folder."""
    prefix = bytes(environment)

    def replace(found: re.Match[bytes]) -> bytes:
        path = found[0].rstrip(b"\0")
        new = SYSTEM_AUTHORITIES if path == prefix + b"/ssl/cacert.pem" else path.replace(prefix, b"/nonexistent")
        if len(new) >= len(found[0]):
            sys.exit(f"A library has no room for a path in the place of {path!r}.")
        return new.ljust(len(found[0]), b"\0")

    return re.sub(re.escape(prefix) + rb"[^\0]*\0+", replace, content)


def copy_library(source: Path, copy: Path) -> None:
    content = source.read_bytes()
    if environment := environment_of(source):
        content = without_paths(content, environment)
    copy.unlink(missing_ok=True)  # A program that is running keeps the old one.
    copy.write_bytes(content)
    copy.chmod(0o755)
    if b".debug_info" in content and shutil.which("strip"):
        run("strip", "--strip-debug", copy)


def copy_licences(package: dict[str, Any], environment: Path, folder: Path) -> None:
    """They are in conda's cache of packages, and some in the environment."""
    cached = Path(package.get("extracted_package_dir") or package["link"]["source"]) / "info/licenses"
    installed = [environment / name for name in package["files"] if name.startswith("share/licenses/")]
    if not cached.is_dir() and not installed:
        print(f"warning: the licence of {package['name']} is not in {cached}, so it is only named", file=sys.stderr)
    if cached.is_dir():
        shutil.copytree(cached, folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
    for file in installed:
        folder.mkdir(exist_ok=True)
        shutil.copyfile(file, folder / file.name)


def credit(libraries: set[Path], folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    lines = []
    unknown = set(libraries)
    for environment in filter(None, {environment_of(library) for library in libraries}):
        for record in sorted(environment.glob("conda-meta/*.json")):
            package = json.loads(record.read_text())
            own = libraries & {environment / name for name in package["files"] if name.startswith("lib/")}
            if own or package["name"] in OTHER_PACKAGES:
                copy_licences(package, environment, folder / package["name"])
                lines.append(f"{package['name']} {package['version']} {package['build']}: {package['license']}")
                unknown -= own
    lines += [f"{library.name}: not from conda-forge; see its own licence" for library in sorted(unknown)]
    heading = "Weft comes with these. conda-forge's recipe for each names its source.\n\n"
    (folder / "README").write_text(heading + "\n".join(lines) + "\n")


def is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def make_private(root: Path, names: list[str]) -> None:
    """A process loads one library of a name, and Python may already have loaded the system's older one."""
    if not shutil.which("patchelf"):
        sys.exit("WEFT_PRIVATE_LIBRARIES needs patchelf on the PATH.")
    private = {name: "libweft-" + name.removeprefix("lib") for name in names}
    for name in names:
        renamed = (root / "lib/weft" / name).rename(root / "lib/weft" / private[name])
        run("patchelf", "--set-soname", renamed.name, renamed)
    for file in [path for path in root.rglob("*") if path.is_file() and is_elf(path)]:
        make_symbols_private(file)
        needed = [name for name in run("patchelf", "--print-needed", file).split() if name in private]
        if needed:
            run("patchelf", *(word for name in needed for word in ("--replace-needed", name, private[name])), file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--private", action="store_true", help="rename them, in every program and library of the tree")
    parser.add_argument("root", type=Path, help="the installed tree")
    parser.add_argument("built", type=Path, nargs="+", help="Weft's own libraries, in the build folder")
    arguments = parser.parse_args()

    libraries = find_libraries(arguments.built)
    folder = arguments.root / "lib/weft"
    for name, source in libraries.items():
        copy_library(source, folder / name)
    for environment in filter(None, {environment_of(library) for library in libraries.values()}):
        shutil.copyfile(environment / "ssl/cacert.pem", folder / "cacert.pem")
    credit(set(libraries.values()), arguments.root / "share/weft/licenses")
    if arguments.private:
        make_private(arguments.root, list(libraries))


if __name__ == "__main__":
    main()
