"""Writing a bundle: the folder in which a saved model or a wheel carries its libraries."""

from __future__ import annotations

import itertools
import logging
import platform
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..base.errors import BuildError, LoadError
from ..base.files import safe_stem, stem_without_digest
from ..builder.built import Built
from ..builder.extracting import portable_code
from ..builder.shared_libraries import FOLDER_STEM, without_local_folders
from ..builder.snapshots import Snapshot
from ..cache.store import folder_name
from ..loading.bundles.manifest import (
    Build,
    Bundle,
    Entry,
    PortableFile,
    Sources,
    Target,
    sha256_of,
)
from ..loading.portable_libraries import for_any_processor, with_portable_code
from ..toolchain.binutils import run_tool
from ..toolchain.compiler import find_compiler
from ..toolchain.installation import find_tensorflow

logger = logging.getLogger(__name__)


@dataclass
class Packed:
    """A library on its way into a bundle. `Entry` describes the fields."""

    name: str
    builds: dict[Target, bytes]
    snapshot: Snapshot | None
    code: str | None
    is_own: bool
    portable: tuple[PortableFile, bytes] | None = None  # `write_bundle` names the file.
    ops: list[str] = field(default_factory=list)
    prefix: str = ""
    shared: dict[str, bytes] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, built: Built, with_sources: bool) -> Packed:
        built = for_any_processor(built)
        tensorflow, data = find_tensorflow(), built.content()
        target = Target(tensorflow.version, tensorflow.stamp, platform.machine(), built.processor)
        shared = built.linked.contents() if built.linked else {}
        folder = f"libraries/{folder_name(FOLDER_STEM, shared)}"
        data = without_local_folders(data)
        return cls(
            name,
            {target: _without_debug_information(data) if built.recipe else data},
            built.snapshot if with_sources else None,
            None if built.code == built.digest else built.code,
            built.is_own,
            # Another TensorFlow gets the installed package's own libraries.
            None if built.is_own else _packed_portable(built, with_sources),
            shared={f"{folder}/{file}": content for file, content in shared.items()},
        )

    @property
    def needs_its_tensorflow(self) -> bool:
        return not self.snapshot and (not self.portable or bool(self.portable[0].left_out))


def _packed_portable(built: Built, with_sources: bool) -> tuple[PortableFile, bytes] | None:
    try:
        # Compiling again is worth the time only if nobody else will be able to.
        portable = portable_code(built if with_sources else with_portable_code(built))
        data = portable.content() if portable else b""
    except (BuildError, LoadError) as error:
        if with_sources and built.snapshot:
            logger.info("tfops: %s goes without its portable code: %s", built.name, error)
            return None
        logger.warning("tfops: %s will run only on this TensorFlow: %s", built.name, error)
        return None
    if portable is None:
        return None
    compiled = [*portable.sources] if with_sources else []
    return PortableFile("", sha256_of(data), portable.needs, compiled, {**portable.left_out}), data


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
        purpose = "remove the debug information of a library that was built with debug=True or -g"
        run_tool(find_compiler(), "objcopy", ["--strip-debug", path], purpose)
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
        portable = None
        if item.portable:
            portable = replace(item.portable[0], file=f"portable/{stem}.o")
            _write(folder / portable.file, item.portable[1])
        for file, data in item.shared.items():
            _write(folder / file, data)
        shared = {file: sha256_of(data) for file, data in item.shared.items()}
        entries.append(
            Entry(
                name,
                item.is_own,
                item.ops,
                builds,
                sources,
                item.code,
                item.prefix,
                portable,
                shared,
            )
        )
    bundle = Bundle(folder, entries, list(xla_ops), overridden=list(overridden))
    bundle.write_manifest()
    return bundle


def _write_sources(folder: Path, place: str, snapshot: Snapshot) -> Sources:
    snapshot.write_to(folder / place)
    digests = {name: sha256_of(data) for name, data in snapshot.files.items()}
    return Sources(
        place, digests, snapshot.sources, snapshot.folders, snapshot.options, snapshot.linked
    )


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
