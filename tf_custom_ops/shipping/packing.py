"""Writing a bundle: the folder in which a saved model or a wheel carries its libraries."""

from __future__ import annotations

import itertools
import platform
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..base.errors import BuildError
from ..base.files import safe_stem, stem_without_digest
from ..builder.built import Built
from ..builder.snapshots import Snapshot
from ..loading.bundles.manifest import Build, Bundle, Entry, Sources, Target, sha256_of
from ..toolchain.compiler import find_compiler
from ..toolchain.installation import find_tensorflow
from ..toolchain.programs import ask


@dataclass
class Packed:
    """A library on its way into a bundle. `Entry` describes the fields."""

    name: str
    builds: dict[Target, bytes]
    snapshot: Snapshot | None
    code: str | None
    is_own: bool
    ops: list[str] = field(default_factory=list)
    prefix: str = ""

    @classmethod
    def of(cls, name: str, built: Built, with_sources: bool) -> Packed:
        tensorflow, data = find_tensorflow(), built.content()
        target = Target(tensorflow.version, tensorflow.stamp, platform.machine(), built.processor)
        return cls(
            name,
            {target: _without_debug_information(data) if built.recipe else data},
            built.snapshot if with_sources else None,
            None if built.code == built.digest else built.code,
            built.is_own,
        )


def saved_name(built: Built) -> str:
    """A user's library is named after its first source."""
    if built.is_own or not built.snapshot:
        return built.name
    # The file of load_inline has its digest in its name.
    return stem_without_digest(built.snapshot.sources[0])


def _without_debug_information(library: bytes) -> bytes:
    """Debug information would reveal the absolute path of every source."""
    if b".debug_info\0" not in library and b".debug_line\0" not in library:
        return library
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "library.so")
        path.write_bytes(library)
        try:
            program = ask([*find_compiler().command, "-print-prog-name=objcopy"]).stdout.strip()
            result = ask([program, "--strip-debug", path])
            if result.returncode != 0:
                raise OSError(result.stderr.strip())
        except OSError as error:
            raise BuildError(
                f"Cannot remove a library's debug information with objcopy: {error}. Install "
                "binutils, or build without debug=True and -g."
            ) from None
        return path.read_bytes()


def write_bundle(
    folder: Path,
    libraries: Sequence[Packed],
    xla_ops: Sequence[str] = (),
    overridden: Sequence[str] = (),
) -> Bundle:
    """`folder` must not exist yet."""
    folder.mkdir(parents=True)
    entries: list[Entry] = []
    for position, item in enumerate(libraries, 1):
        numbered = (f"{item.name}_{number}" for number in itertools.count(2))
        taken = {entry.name for entry in entries}
        name = next(name for name in itertools.chain([item.name], numbered) if name not in taken)
        # The number lets plain TensorFlow users load the files in the order of their names.
        stem = f"{position:02}-{safe_stem(name)}"
        builds = []
        for target, data in item.builds.items():
            sha256 = sha256_of(data)
            builds.append(Build(f"libraries/{stem}-{sha256[:12]}.so", sha256, target))
            _write(folder / builds[-1].file, data)
        sources = (
            _write_sources(folder, f"sources/{stem}", item.snapshot) if item.snapshot else None
        )
        entries.append(Entry(name, item.is_own, item.ops, builds, sources, item.code, item.prefix))
    bundle = Bundle(folder, entries, list(xla_ops), overridden=list(overridden))
    bundle.write_manifest()
    return bundle


def _write_sources(folder: Path, place: str, snapshot: Snapshot) -> Sources:
    for name, data in snapshot.files.items():
        _write(folder / place / name, data)
    digests = {name: sha256_of(data) for name, data in snapshot.files.items()}
    return Sources(
        place, digests, snapshot.sources, snapshot.folders, snapshot.options, snapshot.linked
    )


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
