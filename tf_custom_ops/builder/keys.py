"""Cache keys, which do not depend on where the sources, this package or TensorFlow lie.

A result is recorded twice. One record is for the folders that it was built in. The other serves
any copy of those folders, unless the result depends on their names.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..base.files import digest_file, digest_values
from ..base.text import read_text
from ..toolchain import environment, flags
from ..toolchain.package import KERNELS
from .inputs import Inputs
from .plan import Plan
from .sources import is_cuda

_PACKAGE = Path(__file__).parent.parent
_LINK_VARIABLES = ("LIBRARY_PATH", "LD_RUN_PATH")
_INCLUDE_FOLDER = re.compile(r"(-I|-iquote)(/.*)")
# These flags put paths into the output, perhaps compressed, where no search would find them.
_EMBEDS_PATHS = re.compile(r"-g|-G$|-flto|--coverage|-fprofile|-lineinfo|--generate-line-info")


@dataclass(frozen=True)
class Key:
    """Names the result of a build step.

    Attributes:
        shared: A digest of all that decides the result, with each of `roots` left out.
        roots: The folders that may lie elsewhere in another build with the same key.
        fixed_folders: The folders of the system's files, which the key's fingerprints cover.
        flags: The flags that went into the digest as they are.
    """

    shared: str
    roots: Sequence[str] = ()
    fixed_folders: tuple[str, ...] = ()
    flags: Sequence[str] = ()

    @property
    def local(self) -> str:
        return digest_values(self.shared, self.roots)

    def can_share(self, file: Path, inputs: Inputs) -> bool:
        """Whether the same step in a copy of the roots would read the copies and give `file`."""
        if not self.roots or any(map(_EMBEDS_PATHS.match, self.flags)):
            return False
        own = [path for path in inputs.digests if not path.startswith(self.fixed_folders)]
        if any(os.path.isabs(path) and not _root_of(path, self.roots) for path in own):
            return False
        # A source or a flag that spells a root out would still mean that folder in a copy.
        texts = [os.fsencode(" ".join(self.flags)), file.read_bytes()]
        texts += [read_text(path).for_compiler() for path in own]
        return not any(os.fsencode(root) in text for root in self.roots for text in texts)


def moved(path: str, old_roots: Sequence[str], new_roots: Sequence[str]) -> str:
    """Returns where `path` is after each old root has moved to the new one."""
    root = _root_of(path, old_roots)
    return new_roots[old_roots.index(root)] + path[len(root) :] if root else path


def object_key(plan: Plan, source: Path, variant: object = None) -> Key:
    """`variant` tells apart different ways of compiling the same source."""
    return _key(plan, [source], [], [], ["object", variant])


def library_key(plan: Plan) -> Key:
    linking = [*plan.ldflags, *(os.environ.get(name, "") for name in _LINK_VARIABLES)]
    # The other options are among the flags already.
    switches = [plan.recipe.options.get(name) for name in ("fixes", "cuda")]
    more = ["library and objects", plan.name, switches, plan.cuda and plan.cuda.is_optional]
    return _key(plan, plan.sources, plan.recipe.folders, linking, more)


def _key(
    plan: Plan, sources: Sequence[Path], folders: Sequence[Path], linking: list[str], more: object
) -> Key:
    searched = [match[2] for match in map(_INCLUDE_FOLDER.fullmatch, plan.cflags) if match]
    installed = [str(KERNELS), str(_PACKAGE), plan.tensorflow.library_dir]
    own = [*(str(source.parent) for source in sources), *map(str, folders), *searched]
    roots = [*installed, *_outermost(folder for folder in own if not _root_of(folder, installed))]
    numbers = [f"${number}" for number in range(len(roots))]

    def without_root(flag: str) -> str:
        # A compiler may report the user's -isystem folders by another path, so those stay.
        if match := _INCLUDE_FOLDER.fullmatch(flag):
            return match[1] + moved(match[2], roots, numbers)
        return flag.replace(f"-isystem{plan.tensorflow.library_dir}/", "-isystem$tensorflow/")

    command = [*plan.compiler.command, *map(without_root, plan.compile_flags()), *linking]
    command += environment.include_path_flags()
    cuda = plan.cuda if any(map(is_cuda, sources)) else None
    shared = digest_values(
        plan.tools_key(),
        command,
        [moved(str(path), roots, numbers) for path in [*sources, *folders]],
        [*map(digest_file, sources)],
        [flag for flag in flags.link_flags(plan.tensorflow) if not flag.startswith("-L")],
        cuda and cuda.key,
        more,
    )
    fixed = (*plan.system_dirs(sources[0]), "/lib64/")
    return Key(shared, roots, fixed, [*command, *(plan.cuda.flags if plan.cuda else [])])


def _root_of(path: str, roots: Iterable[str]) -> str:
    inside = (root for root in roots if f"{path}/".startswith(f"{root}/"))
    return max(inside, key=len, default="")


def _outermost(folders: Iterable[str]) -> list[str]:
    distinct = list(dict.fromkeys(folders))
    return [folder for folder in distinct if not _root_of(os.path.dirname(folder), distinct)]
