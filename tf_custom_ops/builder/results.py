"""A built file in the cache, together with the inputs that it was built from."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import Any

from ..cache.pins import Pin
from ..cache.store import OBJECTS, Cache
from .inputs import Inputs
from .keys import Key, moved


@dataclass(frozen=True)
class Result:
    """`flaw` says why a library will not load here. It completes "The library ...".

    `objects` is the archive of a library's own object files, if they were kept.
    """

    file: Pin
    inputs: Inputs
    flaw: str = ""
    objects: Pin | None = None

    def save(self, cache: Cache, key: Key) -> None:
        record = {"file": self.file.path.name, "inputs": self.inputs.to_json(), "roots": key.roots}
        record |= {"objects": self.objects.path.name} if self.objects else {}
        cache.write_record(key.local, record)
        with contextlib.suppress(OSError):  # An input may have been deleted since.
            if key.can_share(self.file.path, self.inputs):
                cache.write_record(key.shared, record)


def find_result(cache: Cache, kind: str, key: Key) -> Result | None:
    """Returns the result saved under `key`, if it is whole and its inputs have not changed."""
    if record := cache.read_record(key.local):
        inputs = Inputs.from_json(record["inputs"])
        if inputs.unchanged() and (result := _stored(cache, kind, record, inputs)):
            return result
    if record := cache.read_record(key.shared):
        roots = record["roots"]
        here = Inputs.from_json(record["inputs"]).moved(lambda path: moved(path, roots, key.roots))
        if here and (result := _stored(cache, kind, record, here)):
            cache.write_record(key.local, {**record, "inputs": here.to_json()})
            return result
    return None


def _stored(cache: Cache, kind: str, record: dict[str, Any], inputs: Inputs) -> Result | None:
    file = cache.get(kind, record["file"])
    objects = cache.get(OBJECTS, record["objects"]) if "objects" in record else None
    is_whole = objects or "objects" not in record
    return Result(file, inputs, objects=objects) if file and is_whole else None
