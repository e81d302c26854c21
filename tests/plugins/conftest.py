import sys
import tomllib
from pathlib import Path

import pytest

PACKAGES = sorted((Path(__file__).parents[2] / "plugins").glob("*/pyproject.toml"))


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put a plugin where this process and its children find it, as pip would."""
    site = tmp_path / "site"
    site.mkdir()
    monkeypatch.setenv("PYTHONPATH", str(site))

    def install(name, module, source):
        info = site / f"{module}-0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 0\n")
        (info / "entry_points.txt").write_text(f"[softsensor]\n{name} = {module}\n")
        (site / f"{module}.py").write_text(source)
        monkeypatch.syspath_prepend(site)

    yield install
    for file in site.glob("*.py"):
        sys.modules.pop(file.stem, None)


@pytest.fixture
def shipped(install):
    """Install every package in plugins/, by what its pyproject.toml says."""
    for file in PACKAGES:
        points = tomllib.loads(file.read_text())["project"]["entry-points"]["softsensor"]
        for name, module in points.items():
            install(name, module, file.with_name(f"{module}.py").read_text())
