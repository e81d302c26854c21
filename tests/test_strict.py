import pytest

from softsensor.errors import ConfigError
from softsensor.strict import read_toml


@pytest.mark.parametrize("path", [r"C:\Users\lab", r"D:\plant\column.bundle"])
def test_a_windows_path_in_double_quotes_gets_advice(path, tmp_path):
    (file := tmp_path / "plant.toml").write_text(f'state = "{path}"')
    with pytest.raises(ConfigError, match="single quotes"):
        read_toml(file)
