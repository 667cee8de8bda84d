"""Many processes, killed processes, and disks that are full, read-only or damaged."""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess

import psutil
import pytest
from support import TFOPS, returning, run, value_of, wait_until

import tf_custom_ops as tfops
from tf_custom_ops.cache.store import LIBRARIES, OBJECTS, RECORDS, WORK

pytestmark = pytest.mark.slow


def can_mount():
    command = ["unshare", "-rm", "mount", "-t", "tmpfs", "tmpfs", "/tmp"]
    return shutil.which("unshare") and run(command, check=False).returncode == 0


needs_mounts = pytest.mark.skipif(not can_mount(), reason="needs a private mount namespace")


def build_after(mount_commands, *arguments):
    """Runs `tfops build` in a private mount namespace."""
    script = f'{mount_commands} && exec "$@"'
    return run(
        ["unshare", "-rm", "sh", "-c", script, "sh", *TFOPS, "build", *arguments], check=False
    )


@contextlib.contextmanager
def stalled_build(compiler, source, tmp_path):
    started = tmp_path / "started"
    compiler.after.write_text(f"touch {started}; sleep 120")
    process = subprocess.Popen([*TFOPS, "build", source], start_new_session=True)
    try:
        wait_until(started.exists)
        compiler.after.unlink()
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_eight_processes_compile_once(compiler, write):
    compiler.before.write_text("sleep 3")
    command = [*TFOPS, "build", write("a.cc", returning(8))]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(8)]
    (path,) = {process.communicate(timeout=120)[0].strip() for process in processes}
    assert [process.returncode for process in processes] == [0] * 8
    assert (value_of(path), compiler.compiled()) == (8, ["a.cc"])


def test_a_build_after_kill_9_neither_waits_nor_inherits(
    compiler, empty_cache, write, tmp_path, caplog
):
    source = write("a.cc", returning(9))
    with stalled_build(compiler, source, tmp_path) as process:
        process.kill()  # Its compiler lives on.
        process.wait()
        assert os.listdir(empty_cache.root / WORK)
        assert value_of(tfops.build(source)) == 9
    assert "waiting" not in caplog.text
    assert not os.listdir(empty_cache.root / WORK)


def test_a_stuck_builder_does_not_block_others_for_ever(
    compiler, write, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr("tf_custom_ops.cache.store._LOCK_WAIT_SECONDS", 0.1)
    source = write("a.cc", returning(3))
    with stalled_build(compiler, source, tmp_path):
        assert value_of(tfops.build(source)) == 3
    assert "waiting for another process" in caplog.text


def test_an_interrupt_stops_the_compilers(compiler, empty_cache, write, tmp_path):
    with stalled_build(compiler, write("a.cc", ""), tmp_path) as process:
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=30) == 130
        _, alive = psutil.wait_procs(children, timeout=5)
        assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []
    assert not os.listdir(empty_cache.root / WORK)


def test_cleaning_spares_a_build_under_way(compiler, write):
    compiler.after.write_text(shlex.join([*TFOPS, "cache", "clean"]))
    assert value_of(tfops.build([write("a.cc", returning(4)), write("b.cc", "")], jobs=1)) == 4


@pytest.mark.parametrize("kinds", [[LIBRARIES], [LIBRARIES, OBJECTS], [RECORDS]])
def test_truncated_files_are_rebuilt(empty_cache, write, kinds):
    source = write("a.cc", returning(5))
    whole = tfops.build(source).read_bytes()
    for kind in kinds:
        for path in (empty_cache.root / kind).iterdir():
            os.truncate(path, path.stat().st_size // 2)
    rebuilt = tfops.build(source)
    assert (value_of(rebuilt), rebuilt.stat().st_size) == (5, len(whole))


@needs_mounts
@pytest.mark.parametrize("kilobytes", [8, 64, 1100, 1600, 2600, 3600])
def test_a_full_disk_is_a_clear_error(empty_cache, write, tmp_path, kilobytes):
    """The sizes run out at different steps: compiling, storing, linking and publishing."""
    source = write("a.cc", returning("big[0]", "char big[1000000] = {6};"))
    root, saved = empty_cache.root.parent, tmp_path / "saved"
    shutil.copytree(root, saved)
    mount = f"mount -t tmpfs -o size={kilobytes}k tmpfs {root} && cp -r {saved}/. {root}"
    result = build_after(mount, source, "-o", tmp_path / "a.so")
    assert result.returncode == 1
    assert "No space left on device" in result.stderr
    assert "TFOPS_CACHE_DIR" in result.stderr
    assert "Traceback" not in result.stderr
    assert not (tmp_path / "a.so").exists()


@needs_mounts
def test_a_read_only_cache_serves_what_it_has(empty_cache, write):
    source, root = write("a.cc", returning(1)), empty_cache.root.parent
    built = tfops.build(source)
    mount = f"mount --bind {root} {root} && mount -o remount,bind,ro {root}"
    assert build_after(mount, source).stdout.strip() == str(built)

    source.write_text(returning(2))
    result = build_after(mount, source)
    assert result.returncode == 1
    assert f"Cannot write to the build cache {root}: Read-only file system" in result.stderr


def test_a_cache_that_cannot_exist_is_a_clear_error(write, monkeypatch):
    monkeypatch.setenv("TFOPS_CACHE_DIR", str(write("file", "") / "cache"))
    with pytest.raises(tfops.BuildError, match=r"Cannot write to the build cache.*TFOPS_CACHE_DIR"):
        tfops.build(write("a.cc", ""))
