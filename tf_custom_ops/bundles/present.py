"""Finding out whether this process has loaded a bundle's library already, in any build."""

from __future__ import annotations

from .. import snapshots
from ..files import DIGEST_LENGTH
from ..runtime import loader
from ..runtime.library import Library
from .choosing import snapshot_if_whole
from .manifest import Bundle, Entry


def same_library(bundle: Bundle, entry: Entry) -> Library | None:
    digests = {build.sha256[:DIGEST_LENGTH] for build in entry.builds}
    wanted = snapshot_if_whole(bundle, entry)
    for loaded in loader.loaded():
        known = snapshots.recorded(loaded.library.path)
        has_same_code = wanted and known and wanted.has_same_code(known)
        if not loaded.is_replaced and (loaded.digest in digests or has_same_code):
            return loaded.library
    return None
