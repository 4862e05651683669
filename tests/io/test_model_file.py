import json
import os
import re
import struct
import sys
import tracemalloc
import zlib

import numpy as np
import pytest

from fastx8._base.model_file import read_model, write_model
from tests.support import run_python

STATE = {
    "factors": np.arange(12, dtype=np.float32).reshape(3, 4).T,
    "big_endian": np.arange(3, dtype=">i8"),
    "scalar": np.array(2.5),
    "empty": np.zeros((0, 3)),
    "flags": np.array([True, False]),
    "ids": np.array(["", "007", "a\0\n", "千🙂", "\udc80"], object),
    "threshold": -np.inf,
    "nested": [{"f1": 0.1 + 0.2}, None],
}
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")


@pytest.fixture
def path(tmp_path):
    write_model(tmp_path / "model.fx8", "Kind", {"n": np.int64(3)}, STATE)
    return tmp_path / "model.fx8"


def test_everything_comes_back_exactly(path):
    kind, params, state, _ = read_model(path)
    assert (kind, params) == ("Kind", {"n": 3})
    np.testing.assert_equal(state, STATE)
    assert (state["factors"].dtype, state["scalar"].shape) == (np.float32, ())


def test_mapped_arrays_are_aligned_views_that_outlive_their_file(path):
    state = read_model(path, mapped=True).state
    write_model(path, "Other", {}, {"factors": np.ones(1000)})
    np.testing.assert_equal(state, STATE)
    assert (state["factors"].flags.writeable, state["factors"].ctypes.data % 64) == (False, 0)


@pytest.mark.parametrize("mapped", [False, True])
def test_every_truncation_and_every_flipped_byte_is_refused(path, mapped):
    whole = path.read_bytes()
    cut = [whole[:size] for size in range(len(whole))]
    flipped = [whole[:n] + bytes([whole[n] ^ 1]) + whole[n + 1 :] for n in range(len(whole))]
    for content in (*cut, *flipped, whole + b"\0"):
        path.write_bytes(content)
        with pytest.raises(
            ValueError, match=r"model\.fx8 .*(not a fastx8|truncated|damaged|newer)"
        ):
            read_model(path, mapped)


def test_a_newer_file_asks_for_an_upgrade(path):
    path.write_bytes(path.read_bytes()[:8] + b"\3" + path.read_bytes()[9:])
    with pytest.raises(ValueError, match="format version 3, newer than 2; upgrade fastx8"):
        read_model(path)


def test_a_claim_is_checked_before_anything_is_allocated(path):
    entry = {"name": "x", "dtype": "<f8", "shape": [10**9], "size": 8 * 10**9, "crc32": 0}
    header = json.dumps({"kind": "Kind", "params": {}, "values": {}, "arrays": [entry]}).encode()
    sizes = struct.pack("<IQ", zlib.crc32(header), len(header))
    path.write_bytes(path.read_bytes()[:12] + sizes + header)
    tracemalloc.start()
    with pytest.raises(ValueError, match="truncated: its header claims 8,000,000,"):
        read_model(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**6


@posix_only
def test_saving_again_keeps_permissions_and_links(path):
    path.chmod(0o640)
    (link := path.with_name("latest.fx8")).symlink_to(path)
    write_model(link, "Other", {}, {})
    assert link.is_symlink()
    assert (read_model(path)[0], path.stat().st_mode & 0o777) == ("Other", 0o640)


def test_a_read_only_file_is_not_replaced(path):
    path.chmod(0o444)
    with pytest.raises(PermissionError, match=r"read-only.*model\.fx8"):
        write_model(path, "Other", {}, {})
    assert (read_model(path).kind, os.listdir(path.parent)) == ("Kind", [path.name])


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid() != 0, reason="needs root")
def test_the_owner_stays(path):
    os.chown(path, 1234, 5678)
    write_model(path, "Other", {}, {})
    assert (read_model(path).kind, path.stat().st_uid, path.stat().st_gid) == ("Other", 1234, 5678)


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid() != 0, reason="needs root")
def test_a_file_whose_owner_cannot_be_kept_is_not_replaced():
    code = """
        import os, tempfile
        from fastx8._base.model_file import read_model, write_model
        with tempfile.TemporaryDirectory() as folder:
            write_model(path := folder + "/model.fx8", "Kind", {}, {})
            os.chmod(folder, 0o777), os.chmod(path, 0o666), os.seteuid(1234)
            try:
                write_model(path, "Other", {}, {})
            except PermissionError as error:
                print(error, read_model(path).kind)
            os.seteuid(0)
    """
    assert re.search(r"change its owner.* Kind$", run_python(code))


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nowhere.model\.fx8"):
        write_model(tmp_path / "nowhere" / "model.fx8", "Kind", {}, {})


@posix_only
def test_a_full_disk_leaves_the_old_file_and_no_draft(path):
    code = """
        import resource, sys, numpy
        from fastx8._base.model_file import write_model
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
        try:
            write_model(sys.argv[1], "Other", {}, {"x": numpy.ones(10_000)})
        except OSError as error:
            print(error)
    """
    assert "File too large" in run_python(code, path)
    assert read_model(path)[0] == "Kind"
    assert os.listdir(path.parent) == [path.name]


@posix_only
def test_a_save_killed_at_100_random_moments_leaves_a_whole_file(tmp_path):
    code = """
        import itertools, os, random, signal, sys, time
        import numpy as np
        import fastx8 as fx

        path, rng = sys.argv[1], random.Random(0)
        X = np.random.default_rng(0).normal(size=(400, 200))
        models = [fx.GaussianDetector("full").fit(X + shift) for shift in (0, 1)]
        models[0].save(path)
        for _ in range(100):
            if not (child := os.fork()):
                for model in itertools.cycle(models):
                    model.save(path)
            time.sleep(rng.uniform(0.002, 0.03))
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            loaded = fx.load(path)
            print([np.array_equal(loaded.means_, model.means_) for model in models].index(True))
    """
    survivors = run_python(code, tmp_path / "model.fx8").split()
    assert len(survivors) == 100
    assert set(survivors) == {"0", "1"}
    assert list(tmp_path.glob(".fastx8-*.tmp")), "no kill fell inside a write"
