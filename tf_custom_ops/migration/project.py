"""Some of the user's files, with every header of theirs that those include."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..base.text import read_text
from ..toolchain.installation import Installation
from .code import Code
from .includes import Include, SearchPath

_NAMESPACES = {"tensorflow", "tsl", "errors", "gtl", "str_util", "strings", "DeviceBase", "Device"}


class Project:
    def __init__(
        self,
        files: Iterable[Path],
        include_dirs: Sequence[str],
        tensorflow: Installation,
        not_own: tuple[str, ...],
        defined: Iterable[str] = (),
    ) -> None:
        """`not_own` has the folders whose headers are left alone, and `defined` the -D macros."""
        self.tensorflow = tensorflow
        self.search_path = SearchPath(include_dirs, tensorflow.include_dir)
        self.includes: dict[Code, list[Include]] = {}
        self._defined = set(defined)
        self._by_path: dict[str, Code] = {}
        self._searches: dict[str, bool] = {}
        waiting = list(files)
        for path in waiting:
            if os.path.realpath(path) not in self._by_path:
                code = self._by_path[os.path.realpath(path)] = Code(path)
                self.includes[code] = list(self.search_path.includes(code))
                reached = [item.own_file for item in self.includes[code] if item.own_file]
                waiting += [file for file in reached if not str(file).startswith(not_own)]

    @property
    def files(self) -> list[Code]:
        return list(self.includes)

    def code_at(self, path: str | Path) -> Code | None:
        return self._by_path.get(os.path.realpath(path))

    def declares(self, name: str) -> bool:
        """Whether `name` may mean a type or namespace that is not TensorFlow's."""
        foreign = r"(?:::\s*)?(?!\s|tensorflow|tsl|::)"
        return self._uses_other_libraries() or self._has(
            rf"\b(class|struct|enum|union|namespace|typename|using|define)\s+{name}\b"
            rf"|\btypedef\b[^;]*\b{name}\s*;|\busing\s+{foreign}[\w:\s]*::\s*{name}\s*;"
            rf"|\busing\s+namespace\s+{foreign}(?!std\b|Eigen\b|shape_inference\b)"
        )

    def has_scope(self, name: str) -> bool:
        return self._has(rf"\b(class|struct|enum|namespace)\s+{name}\s*[{{:]")

    def has_enumerator(self, name: str) -> bool:
        """A constant or a macro counts too."""
        return self._has(rf"\benum\b[^;{{]*\{{[^}}]*\b{name}\b|\w\s+{name}\s*=|define\s+{name}\b")

    def has_own(self, name: str) -> bool:
        """Whether the user's files declare a function or a type with that name."""
        not_a_type = r"(?!(?:return|else|throw|case|new|do|and|or|not)\b)"
        return self.has_scope(name) or self._has(
            rf"(?m)(?:^|[;{{}}])[^\S\n]*{not_a_type}\w[\w:<>,\s]*(?<![,:<\s])(?:\s+|[*&]\s+){name}\s*\("
            rf"|\b(?:using|define)\s+{name}\b"
        )

    def is_tensorflows_scope(self, qualifiers: str) -> bool:
        """Whether qualifiers such as "tf::gtl::" can lead to one of TensorFlow's old names."""
        return all(
            name in _NAMESPACES
            or self._has(rf"\bnamespace\s+{name}\s*=\s*(::\s*)?(tensorflow|tsl)\b")
            for name in re.findall(r"\w+", qualifiers)
        )

    def _uses_other_libraries(self) -> bool:
        return any(
            "/" in item.name
            and not (item.own_file or item.fix or item.name.startswith(("sys/", "tfops/")))
            and not self.search_path.in_tensorflow(item.name)
            for items in self.includes.values()
            for item in items
        )

    def declares_template(self, name: str) -> bool:
        return self._has(
            rf"\btemplate\s*<[^;{{}}]*>[^;{{}}()]*[\s&*]{name}\s*\(|(class|struct)\s+{name}\b"
        )

    def defines(self, macro: str, as_fallback: bool = True) -> bool:
        """With `as_fallback`, a definition under #ifndef counts too."""
        if not as_fallback and self._has(rf"#\s*(ifndef|if\s*!\s*defined)[\s(]+{macro}\b"):
            return macro in self._defined
        return macro in self._defined or self._has(rf"#\s*define\s+{macro}\b")

    def tensorflow_mentions(self, header: str, text: str) -> bool:
        return (
            re.search(rf"{re.escape(text)}\b", _read(self.tensorflow.include_dir, header))
            is not None
        )

    def _has(self, pattern: str) -> bool:
        if pattern not in self._searches:
            self._searches[pattern] = any(re.search(pattern, code.masked) for code in self.files)
        return self._searches[pattern]


@functools.cache
def _read(folder: str, header: str) -> str:
    path = Path(folder, header)
    return read_text(path).text if path.is_file() else ""
