import pytest

from rootward.formats import read


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Write a file in a fresh working folder, and return its name."""
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write


@pytest.fixture
def load(save):
    return lambda name, content, **options: read(save(name, content), **options)
