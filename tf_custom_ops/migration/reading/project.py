"""A source with the user's headers that it includes, and the names that those files declare."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ...base.text import read_text
from ...toolchain.installation import Installation
from .code import Code
from .includes import Include, SearchPath

_NAMESPACES = {"tensorflow", "tsl", "errors", "gtl", "str_util", "strings", "DeviceBase", "Device"}


class Project:
    def __init__(
        self,
        files: Iterable[Path],
        include_dirs: Sequence[str],
        tensorflow: Installation,
        system_dirs: tuple[str, ...],
        defined: Iterable[str] = (),
    ) -> None:
        """Headers under `system_dirs` are not read. `defined` has the names of the -D macros."""
        self.tensorflow = tensorflow
        self.search_path = SearchPath(include_dirs, tensorflow.include_dir)
        self.includes: dict[Code, list[Include]] = {}
        self._defined = set(defined)
        self._by_path: dict[str, Code] = {}
        self._searches: dict[str, bool] = {}
        waiting = list(files)
        for path in waiting:
            if not self.code_at(path):
                code = self._by_path[os.path.realpath(path)] = Code(path)
                self.includes[code] = self.search_path.includes(code)
                reached = [item.own_file for item in self.includes[code] if item.own_file]
                waiting += [file for file in reached if not str(file).startswith(system_dirs)]
        self.files = list(self.includes)
        self.all_includes = [item for items in self.includes.values() for item in items]

    def code_at(self, path: str | Path) -> Code | None:
        return self._by_path.get(os.path.realpath(path))

    def may_shadow(self, name: str) -> bool:
        """Whether a bare `name` may mean a type or namespace that is not TensorFlow's."""
        foreign = r"(?:::\s*)?(?!\s|tensorflow|tsl|::)"
        return any(map(self._is_third_party, self.all_includes)) or self.contains(
            rf"\b(class|struct|enum|union|namespace|typename|using|define)\s+{name}\b"
            rf"|\btypedef\b[^;]*\b{name}\s*;|\busing\s+{foreign}[\w:\s]*::\s*{name}\s*;"
            rf"|\busing\s+namespace\s+{foreign}(?!std\b|Eigen\b|shape_inference\b)"
        )

    def declares_scope(self, name: str) -> bool:
        return self.contains(rf"\b(class|struct|enum|namespace)\s+{name}\s*[{{:]")

    def declares(self, name: str) -> bool:
        """Whether the user's files declare a function, a type or a macro with this name."""
        not_a_type = r"(?!(?:return|else|throw|case|new|do|and|or|not)\b)"
        return self.declares_scope(name) or self.contains(
            rf"(?m)(?:^|[;{{}}])[^\S\n]*{not_a_type}\w[\w:<>,\s]*(?<![,:<\s])(?:\s+|[*&]\s+){name}\s*\("
            rf"|\b(?:using|define)\s+{name}\b"
        )

    def declares_template(self, name: str) -> bool:
        return self.contains(
            rf"\btemplate\s*<[^;{{}}]*>[^;{{}}()]*[\s&*]{name}\s*\(|(class|struct)\s+{name}\b"
        )

    def defines(self, macro: str, as_fallback: bool = True) -> bool:
        """With `as_fallback`, a definition under #ifndef counts too."""
        if not as_fallback and self.contains(rf"#\s*(ifndef|if\s*!\s*defined)[\s(]+{macro}\b"):
            return macro in self._defined
        return macro in self._defined or self.contains(rf"#\s*define\s+{macro}\b")

    def is_tensorflows_scope(self, qualifiers: str) -> bool:
        """Whether qualifiers such as "tf::gtl::" can lead to one of TensorFlow's old names."""
        return all(
            name in _NAMESPACES
            or self.contains(rf"\bnamespace\s+{name}\s*=\s*(::\s*)?(tensorflow|tsl)\b")
            for name in re.findall(r"\w+", qualifiers)
        )

    def tensorflow_mentions(self, header: str, text: str) -> bool:
        return bool(re.search(rf"{text}\b", _read(Path(self.tensorflow.include_dir, header))))

    def contains(self, pattern: str) -> bool:
        if pattern not in self._searches:
            self._searches[pattern] = any(re.search(pattern, code.masked) for code in self.files)
        return self._searches[pattern]

    def _is_third_party(self, item: Include) -> bool:
        is_known = item.own_file or item.new_name or item.name.startswith(("sys/", "tfops/"))
        return "/" in item.name and not (is_known or self.search_path.in_tensorflow(item.name))


@functools.cache
def _read(header: Path) -> str:
    return read_text(header).text if header.is_file() else ""
