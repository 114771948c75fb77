import json
import zipfile

import numpy as np
import pytest
import torch

from rlcore import SnapshotError
from rlcore.snapshots import writer
from rlcore.snapshots.manifest import Description
from rlcore.snapshots.reader import SnapshotFile
from tests.training import plan_for, tiny_spec


def save(path, state):
    description = Description(plan=plan_for(tiny_spec()), step=3, runtime={}, approximate=[], points={})
    writer.write(path, description, {"networks": {"weight": torch.ones(50)}, "state": state})
    return path


@pytest.fixture
def whole(tmp_path):
    return save(tmp_path / "whole.zip", {"array": np.arange(100)})


def rezipped(path, change, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in (members | change(members)).items():
            if content is not None:
                archive.writestr(name, content)


def with_manifest(**fields):
    return lambda members: {"manifest.json": json.dumps(json.loads(members["manifest.json"]) | fields)}


def test_state_comes_back_with_its_types(tmp_path):
    plain = {
        "big": 2**100,
        "pair": (1, [None, "$array"]),
        "keys": {1: "a", "$float": 2},
        "edge": float("-inf"),
    }
    arrays = {"empty": np.zeros((0, 2)), "scalar": np.float32(3), "tensor": torch.eye(2).T}
    loaded = SnapshotFile(save(tmp_path / "s.zip", plain | arrays)).section("state")
    assert {name: loaded[name] for name in plain} == plain
    assert [repr(loaded[name]) for name in arrays] == [repr(array) for array in arrays.values()]


def test_a_large_array_is_written_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MEMBER_BYTES", 1000)
    array = np.arange(3000.0).reshape(-1, 3)
    file = SnapshotFile(save(tmp_path / "s.zip", {"array": array}))
    assert len(file.manifest.members) > 20
    np.testing.assert_array_equal(file.section("state")["array"], array)


def test_it_holds_only_json_and_safetensors(whole):
    assert zipfile.ZipFile(whole).namelist() == ["networks.safetensors", "state.safetensors", "manifest.json"]


def test_a_failed_save_leaves_the_old_file(whole):
    before = whole.read_bytes()
    with pytest.raises(TypeError, match="thing is a object"):
        save(whole, {"thing": object()})
    assert [path.read_bytes() for path in whole.parent.iterdir()] == [before]


def test_one_that_was_unpacked_and_zipped_again_opens(whole):
    rezipped(whole, lambda members: {".DS_Store": b"x"}, zipfile.ZIP_DEFLATED)
    SnapshotFile(whole).verify()
    assert SnapshotFile(whole).section("state")["array"].sum() == 4950


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda members: {"manifest.json": None}, "not an rldeck snapshot"),
        (lambda members: {"manifest.json": b"[]"}, "is damaged"),
        (lambda members: {"state.safetensors": None}, "a part is missing"),
        (lambda members: {"state.safetensors": members["networks.safetensors"]}, "does not match its hash"),
        (lambda members: {"padding": bytes(2**26)}, "unpacks to over 100 times"),
        (with_manifest(format_version=3), "format 3.*Upgrade rldeck"),
        (with_manifest(runtime={"device": "\0"}), "no valid runtime"),
        (with_manifest(step=-1), "no valid step"),
        (with_manifest(weights_sha256="0"), "weights do not match"),
    ],
)
def test_damage_is_named(whole, change, message):
    rezipped(whole, change, zipfile.ZIP_DEFLATED)
    with pytest.raises(SnapshotError, match=f"whole.zip.*{message}|whole.zip {message}"):
        SnapshotFile(whole).verify()


def test_no_flipped_byte_or_cut_gives_other_state_or_another_error(whole):
    original, refused = whole.read_bytes(), 0
    for place in range(0, len(original), 7):
        for damaged in (
            original[:place],
            original[:place] + bytes([original[place] ^ 0xFF]) + original[place + 1 :],
        ):
            whole.write_bytes(damaged)
            try:
                SnapshotFile(whole).verify()
            except SnapshotError:
                refused += 1
            else:
                assert SnapshotFile(whole).section("state")["array"].tolist() == list(range(100))
    assert refused > len(original) / 7 * 1.8
