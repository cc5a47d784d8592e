import importlib.metadata
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import weft
from support import FIXTURES, ROOT, TEXTS, command

PACKAGE = Path(weft.__file__).parent


def test_it_is_installed_and_typed():
    assert ROOT not in PACKAGE.parents
    assert (PACKAGE / "py.typed").exists()
    assert weft.__version__ == importlib.metadata.version("weft")
    assert command("--version").stdout.split()[:2] == ["weft", weft.__version__]


def test_the_command_trains_and_decodes_with_an_empty_environment():
    Path("book.txt").write_text("\n".join(TEXTS))
    assert command("train", "my.yml", "train_files=book.txt", "steps=60", env={}).returncode == 0
    decoded = command("decode", "out/train", "prompt=It was the", "max_new_tokens=4", env={}).stdout
    assert decoded.startswith("It was the best of")
    assert decoded.strip() == ("It was the" + weft.load("out/train").generate("It was the", max_new_tokens=4)).strip()
    assert command("train", "stepz=1").returncode == 2


def test_arrows_module_is_found():
    tables = FIXTURES / "post_training/tables"
    assert weft.sft(FIXTURES / "post_training/model", train_files=tables / "chats.parquet", steps=1).finished


def test_it_needs_only_the_systems_c_library():
    files = [PACKAGE / "bin/weft", Path(weft._native.__file__), *PACKAGE.glob("lib/weft/libweft_*.so")]
    found = re.findall(r"(\S+) => (\S+)", subprocess.check_output(["ldd", *files], text=True))
    assert found
    outside = {name.split(".")[0] for name, path in found if PACKAGE not in Path(path).resolve().parents}
    assert outside <= {"libc", "libm", "libdl", "libpthread", "librt", "libresolv", "libutil"}


# PyTorch and its like load a C++ runtime, locally or for all, which may be older or newer than the bundled one.
@pytest.mark.parametrize("mode", [os.RTLD_LOCAL, os.RTLD_GLOBAL])
@pytest.mark.parametrize("runtime", ["libstdc++.so.6", ROOT / ".conda/lib/libstdc++.so.6"], ids=["system", "conda"])
def test_its_libraries_live_beside_others_of_their_kind(runtime, mode):
    if isinstance(runtime, Path) and not runtime.exists():
        pytest.skip("there is no .conda")
    script = (
        f"import ctypes, ssl, zlib; ctypes.CDLL('{runtime}', {mode}); import weft; ssl.create_default_context();"
        f"print(weft.load('{FIXTURES}/eval/tiny').logits('a').ndim)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "2\n"


@pytest.mark.parametrize(
    ("extra", "platform", "plugin"),
    [("cuda", "gpu", "jax_plugins/xla_cuda13/xla_cuda_plugin.so"), ("tpu", "tpu", "libtpu/libtpu.so")],
)
def test_an_extra_is_the_plugin_of_make_and_is_found(extra, platform, plugin):
    pins = re.findall(r"^(\S+==\S+)", (ROOT / f"scripts/plugins/{platform}.txt").read_text(), re.MULTILINE)
    assert [line.split(";")[0] for line in importlib.metadata.requires("weft") if f'"{extra}"' in line] == pins
    place = PACKAGE.parent / plugin
    if not (installed := place.exists()):
        assert f"extra `{extra}`" in command("devices", "hardware=cpu", env={"HOME": "."}).stdout
        place.parent.mkdir(parents=True, exist_ok=True)
        place.touch()
    try:
        assert str(place) in command("devices", "hardware=cpu").stdout
    finally:
        if not installed:
            place.unlink()
