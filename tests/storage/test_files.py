import json
import os
import stat

import numpy as np
import pytest
import safetensors.numpy

from rootward import storage
from rootward.errors import ModelFileError

ARRAYS = {"weight": np.arange(6, dtype=np.float32).reshape(2, 3).T, "count": np.array(3), "none": np.zeros((0, 4))}


@pytest.fixture
def path(tmp_path):
    storage.save(tmp_path / "m.safetensors", {"name": "é", "sizes": np.array([1, 2])}, ARRAYS)
    return tmp_path / "m.safetensors"


def test_round_trip(path):
    description, arrays = storage.load(path)
    assert description == {"name": "é", "sizes": [1, 2]}
    np.testing.assert_equal(arrays, ARRAYS)
    assert arrays["count"].shape == ()


def test_every_truncation_is_refused(path):
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(ModelFileError, match=r"m\.safetensors"):
            storage.load(path)


def test_every_changed_byte_is_refused(path):
    whole = path.read_bytes()
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        with pytest.raises(ModelFileError):
            storage.load(path)


@pytest.mark.parametrize(
    ("metadata", "message"),
    [(None, "Rootward did not save it"), ({"rootward": str(storage.VERSION + 1)}, "Upgrade Rootward")],
)
def test_foreign_and_newer_files_are_refused(path, metadata, message):
    safetensors.numpy.save_file({"a": np.zeros(1)}, path, metadata)
    with pytest.raises(ModelFileError, match=message):
        storage.load(path)


def test_other_tools_can_read_the_file(path):
    with safetensors.safe_open(path, "np") as file:
        assert json.loads(file.metadata()["description"])["name"] == "é"


def test_a_failed_save_leaves_the_earlier_file(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        storage.save(path, {}, {"other": np.ones(2)})
    assert path.read_bytes() == before
    assert os.listdir(path.parent) == [path.name]


def test_a_private_file_stays_private_and_a_link_stays_a_link(path):
    path.chmod(0o600)
    link = path.with_name("latest")
    link.symlink_to(path)
    storage.save(link, {"new": True}, {})
    assert link.is_symlink()
    assert storage.load(path)[0] == {"new": True}
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    with storage.replacing(pipe) as file:
        file.write(b"rows")
    assert os.read(reader, 10) == b"rows"
    os.close(reader)
