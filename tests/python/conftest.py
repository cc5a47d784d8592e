"""These test the installed package, each in an empty folder. scripts/test-python installs it and runs them."""

import pytest

from support import TINY


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my.yml").write_text(TINY)
    for name in ("WEFT_PYTHON", "WEFT_PLUGINS"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path
