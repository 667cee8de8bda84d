import os

import pytest
from support import TFOPS, returning, run, value_of

import tf_custom_ops as tfops
from tf_custom_ops.cache import eviction
from tf_custom_ops.cache.store import LIBRARIES, OBJECTS, Cache


def test_the_least_recently_used_go_first(tmp_path):
    cache = Cache(tmp_path)
    paths = [cache.put(OBJECTS, "a.o", bytes([n]) * 100).path for n in range(4)]
    for age, path in enumerate(paths):
        os.utime(path, (age, age))
    cache.get(OBJECTS, paths[0].name)
    assert eviction.trim(cache, cap=250) == 200
    assert [path.exists() for path in paths] == [True, False, False, True]


def test_a_pinned_file_stays_until_released(tmp_path):
    cache = Cache(tmp_path)
    pin = cache.put(LIBRARIES, "a.so", b"content")
    cache.put(LIBRARIES, "a.so", b"content")  # Storing it again must not orphan the pin.
    assert eviction.trim(cache, cap=0) == 0
    pin.release()
    assert eviction.trim(cache, cap=0) == len(b"content")


def test_files_that_are_not_ours_are_never_deleted(write, tmp_path):
    foreign = [write(name, "mine") for name in ("libraries/my.so", "work/notes/a.txt", "b.txt")]
    eviction.trim(Cache(tmp_path), cap=0)
    assert all(path.exists() for path in foreign)


@pytest.mark.parametrize(
    ("text", "size"), [("500M", 500 << 20), ("1.5 GiB", 3 << 29), ("2kb", 2048), ("7", 7)]
)
def test_sizes(monkeypatch, text, size):
    monkeypatch.setenv("TFOPS_CACHE_SIZE", text)
    assert eviction.size_cap() == size


def test_a_bad_size_is_named(monkeypatch):
    monkeypatch.setenv("TFOPS_CACHE_SIZE", "lots")
    with pytest.raises(tfops.Error, match="TFOPS_CACHE_SIZE is 'lots'"):
        eviction.size_cap()


@pytest.mark.slow
def test_builds_keep_to_the_cap_but_spare_a_running_process(empty_cache, write):
    held = tfops.build(write("held.cc", returning(1)))
    for n in range(3):
        source = write(f"{n}.cc", returning("big[0]", f"char big[300000] = {{{n + 1}}};"))
        run([*TFOPS, "build", source], TFOPS_CACHE_SIZE="700K")
        assert sum(entry.size for entry in eviction.entries(empty_cache)) <= 700 << 10

    assert f"{held.name}  (in use)" in run([*TFOPS, "cache", "list"]).stdout
    assert "in use: 1" in run([*TFOPS, "cache", "clean"]).stdout
    assert [entry.path for entry in eviction.entries(empty_cache)] == [held]
    assert value_of(held) == 1
