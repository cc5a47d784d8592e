"""The build back end: scikit-build-core, once Weft is built as `make` builds it, and with the same compiler."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from scikit_build_core import build
from scikit_build_core.build import (
    build_sdist,
    get_requires_for_build_sdist,
    prepare_metadata_for_build_wheel,
)

__all__ = ["build_sdist", "build_wheel", "get_requires_for_build_sdist", "prepare_metadata_for_build_wheel"]

ROOT = Path(__file__).parent.parent


def with_env(*command: str, capture: bool = False) -> str:
    # These hide pip from a build, and setting up may need it.
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONNOUSERSITE")}
    output = subprocess.PIPE if capture else None
    done = subprocess.run([ROOT / "scripts/with-env", *command], cwd=ROOT, env=environment, stdout=output, text=True)
    if done.returncode != 0:
        sys.exit(
            "Weft could not be built; the cause is above. The build takes its compiler and libraries from conda-forge, "
            "or with SYSTEM=1 in the environment from the system, which must then have those of environment.yml."
        )
    return done.stdout or ""


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, list[str] | str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    with_env("scripts/build", "release", "weft")
    for name in ("PATH", "CXX", "CMAKE_PREFIX_PATH"):
        if value := with_env("sh", "-c", f'printf %s "${name}"', capture=True):
            os.environ[name] = value
    os.environ["CMAKE_EXECUTABLE"] = shutil.which("cmake") or "cmake"
    return str(build.build_wheel(wheel_directory, config_settings, metadata_directory))
