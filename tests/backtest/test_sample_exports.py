import pytest

from softsensor.demo.exports import write_exports
from softsensor.errors import ConfigError


def test_a_folder_that_holds_a_users_export_is_left_as_it_is(tmp_path):
    (own := tmp_path / "lab.csv").write_text("mine")
    with pytest.raises(ConfigError, match=r"lab\.csv exists.*another folder"):
        write_exports(tmp_path, 0)
    assert list(tmp_path.iterdir()) == [own] and own.read_text() == "mine"
