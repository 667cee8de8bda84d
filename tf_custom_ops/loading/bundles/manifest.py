"""A bundle's manifest, and reading the files that it names. docs/shipping.md has the format."""

from __future__ import annotations

import hashlib
import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, NoReturn

from ...base.errors import LoadError
from ...builder.snapshots import FLAG_OPTIONS, Snapshot

FORMAT = 2
MANIFEST = "manifest.json"
_MOST_MANIFEST_BYTES = 16 << 20
_OPTION_TYPES = {
    **dict.fromkeys(["include_dirs", *FLAG_OPTIONS], list),
    **dict.fromkeys(["debug", "fixes", "cuda"], bool),
    "defines": dict,
}


@dataclass(frozen=True)
class Target:
    """What a library was built for."""

    tensorflow: str
    stamp: str
    machine: str
    processor: str = ""  # A digest of its features, after -march=native.


@dataclass(frozen=True)
class Build:
    file: str
    sha256: str
    target: Target


@dataclass(frozen=True)
class Sources:
    folder: str
    files: dict[str, str]  # Their SHA-256, by paths from that folder, like the next two.
    compiled: list[str]
    folders: list[str]
    options: dict[str, Any]
    linked: dict[str, str]


@dataclass(frozen=True)
class Entry:
    name: str
    is_own: bool  # Whether it is one of the package's libraries.
    ops: list[str]  # Those that it defines and that are needed.
    builds: list[Build]
    sources: Sources | None
    code: str | None  # Its identity in every build, if that is known.
    prefix: str  # What the model's graph, and the builds, have before its ops' declared names.


@dataclass(frozen=True)
class Bundle:
    folder: Path
    entries: list[Entry]
    xla_ops: list[str] = field(default_factory=list)
    format: int = FORMAT  # As it was stored.

    @classmethod
    def read(cls, folder: Path) -> Bundle:
        path = folder / MANIFEST
        try:
            if not path.is_file() or path.stat().st_size > _MOST_MANIFEST_BYTES:
                limit = f"is over the limit of {_MOST_MANIFEST_BYTES >> 20} MiB"
                raise LoadError(f"{path} {limit if path.is_file() else 'is missing'}")
            data = _expect(json.loads(path.read_bytes()), dict)
            if _expect(data["format"], int) not in range(1, FORMAT + 1):
                raise LoadError(
                    f"{path} has format {data['format']}, and this tf_custom_ops reads "
                    f"formats 1 to {FORMAT}. Upgrade tf_custom_ops."
                )
            listed = _expect(data["libraries"], list)
            entries = [*map(_entry, map(_from_format_1, listed) if data["format"] == 1 else listed)]
            bundle = cls(folder, entries, _texts(data["xla_ops"]), data["format"])
        except OSError as error:
            raise LoadError(f"Cannot read {path}: {error.strerror}") from None
        except KeyError as error:
            raise LoadError(f"{path} is damaged: it lacks {error}") from None
        except (ValueError, RecursionError) as error:
            raise LoadError(f"{path} is damaged: {error}") from None
        for entry in entries:
            bundle._check_paths(entry)
        return bundle

    def write_manifest(self) -> None:
        libraries = [asdict(entry) for entry in self.entries]
        data = {"format": FORMAT, "libraries": libraries, "xla_ops": self.xla_ops}
        (self.folder / MANIFEST).write_text(json.dumps(data, indent=1) + "\n")

    def path(self, *parts: str) -> Path:
        relative = PurePosixPath(*parts)
        if relative.is_absolute() or ".." in relative.parts or "\0" in str(relative):
            self._refuse(relative)
        return self.folder / relative

    def content(self, path: Path, sha256: str) -> bytes:
        try:
            if not path.is_file():
                raise LoadError(f"{path} is missing")
            data = path.read_bytes()
        except OSError as error:
            raise LoadError(f"Cannot read {path}: {error.strerror}") from None
        if sha256_of(data) != sha256:
            raise LoadError(f"{path} is damaged: its SHA-256 is not the manifest's")
        return data

    def snapshot(self, sources: Sources) -> Snapshot:
        files = {
            name: self.content(self.path(sources.folder, name), sha256)
            for name, sha256 in sources.files.items()
        }
        return Snapshot(files, sources.compiled, sources.folders, sources.options, sources.linked)

    def _check_paths(self, entry: Entry) -> None:
        for build in entry.builds:
            self.path(build.file)
        if sources := entry.sources:
            for name in [*sources.files, *sources.compiled, *sources.folders]:
                self.path(sources.folder, name)
            if unlisted := set(sources.compiled) - set(sources.files):
                raise LoadError(f"{self.folder / MANIFEST} has no SHA-256 for {min(unlisted)}")

    def _refuse(self, relative: PurePosixPath) -> NoReturn:
        raise LoadError(f"{self.folder / MANIFEST} names {str(relative)!r}, outside its folder")


def sha256_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _from_format_1(entry: Any) -> dict[str, Any]:
    sources = _expect(entry, dict)["sources"]
    sources = None if sources is None else {**_expect(sources, dict), "linked": {}}
    return {**entry, "sources": sources, "code": None, "prefix": ""}


def _entry(data: Any) -> Entry:
    sources = _expect(data, dict)["sources"]
    return Entry(
        _text(data["name"]),
        _expect(data["is_own"], bool),
        _texts(data["ops"]),
        [*map(_build, _expect(data["builds"], list))],
        None if sources is None else _sources(_expect(sources, dict)),
        None if data["code"] is None else _text(data["code"]),
        _text(data["prefix"]),
    )


def _build(data: Any) -> Build:
    target = _expect(_expect(data, dict)["target"], dict)
    facts = (_text(target[name]) for name in ("tensorflow", "stamp", "machine", "processor"))
    return Build(_text(data["file"]), _text(data["sha256"]), Target(*facts))


def _sources(data: dict[str, Any]) -> Sources:
    for name, value in _expect(data["options"], dict).items():
        if name not in _OPTION_TYPES:
            raise ValueError(f"there is no option {name!r}")
        if isinstance(_expect(value, _OPTION_TYPES[name]), list):
            _texts(value)
    return Sources(
        _text(data["folder"]),
        {_text(name): _text(sha256) for name, sha256 in _expect(data["files"], dict).items()},
        _texts(data["compiled"]),
        _texts(data["folders"]),
        data["options"],
        {_text(name): _text(digest) for name, digest in _expect(data["linked"], dict).items()},
    )


def _texts(value: Any) -> list[str]:
    return [*map(_text, _expect(value, list))]


def _text(value: Any) -> str:
    os.fsencode(_expect(value, str))  # JSON can hold surrogates that no path can.
    return str(value)


def _expect(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise ValueError(f"{repr(value)[:60]} should be a {kind.__name__}")
    return value
