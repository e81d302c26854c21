import pytest


@pytest.fixture
def save(tmp_path):
    """Write lines to a file, and give its path in a list, as the readers take it."""

    def write(*lines, name="export.csv", encoding="utf-8", end="\n"):
        path = tmp_path / name
        path.write_bytes((end.join(lines) + end).encode(encoding))
        return [path]

    return write
