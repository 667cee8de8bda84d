"""A built file in the cache, together with the inputs that it was built from."""

from __future__ import annotations

from dataclasses import dataclass

from ..cache.pins import Pin
from ..cache.store import Cache
from .inputs import Inputs


@dataclass(frozen=True)
class Result:
    file: Pin
    inputs: Inputs

    def save(self, cache: Cache, key: str) -> None:
        cache.write_record(key, {"file": self.file.path.name, "inputs": vars(self.inputs)})


def find_result(cache: Cache, kind: str, key: str) -> Result | None:
    """The result saved under `key`, if it is whole and its inputs have not changed."""
    record = cache.read_record(key)
    if record is None:
        return None
    inputs = Inputs(**record["inputs"])
    file = cache.get(kind, record["file"]) if inputs.unchanged() else None
    return Result(file, inputs) if file else None
