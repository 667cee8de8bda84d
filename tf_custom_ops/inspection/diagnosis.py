"""Why the dynamic linker refused a library."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from ..toolchain.installation import CC_LIBRARY, FRAMEWORK_LIBRARY, Installation
from .elf import Binary, Damaged, open_binary
from .problems import LINK_CUDA, SEARCH_ADVICE, Problem, Unusable
from .releases import built_for, release_by_symbols
from .symbols import Linkage, demangle, leading_names, linkage_of

_REBUILD = "Rebuild it with `tfops build`, or with the flags that `tfops flags` prints."
_TENSORFLOW_NAMESPACES = {"tensorflow", "tsl", "absl", "xla", "stream_executor"}
_CUDA_CALL = r"(__)?cuda[A-Z]|cu([A-Z]|blas|dnn|fft|rand|sparse|solver)"
_CUDA_LIBRARY = r"lib(cudart|cuda|cublas|cudnn|cufft|curand|cusparse|cusolver)\.so"
_LAUNCHER = r"(?i)laun?cher|gpu|cuda|CUstream"
_BEFORE_CXX17 = r"absl::(lts_\w+::)?(string_view\b|optional<|variant<|any\b)"
_STD_STRING = "std::basic_string<char, std::char_traits<char>, std::allocator<char> >"
# Searching TensorFlow's symbols takes 30 ms each time, and the first few explain the failure.
_MOST_SEARCHES = 60
_MOST_SIMILAR_NAMES = 500

# For each reason why a symbol is unresolved: the cause's name, the message and the fix.
_EXPLANATIONS = {
    "not linked": (
        "not-linked",
        "is not linked to TensorFlow. Either its link command lacked {framework}, or that came "
        "before the sources and objects: in the wrong order, the linker drops it. It misses:",
        "Put the flags that `tfops flags --ldflags` prints last, or build with `tfops build`.",
    ),
    "other library": (
        "not-linked",
        "is not linked to {cc}, the second of TensorFlow's libraries, which has:",
        "Add -l:{cc} to the end of its link command, or to `ldflags`.",
    ),
    "old strings": (
        "string-abi",
        "was compiled with -D_GLIBCXX_USE_CXX11_ABI=0, and {provider} with the C++11 string ABI "
        "(=1). So these have other names there:",
        "Compile both with the same flag. " + _REBUILD,
    ),
    "new strings": (
        "string-abi",
        "was compiled with the C++11 string ABI, and {provider} with the old one "
        "(-D_GLIBCXX_USE_CXX11_ABI=0). So these have other names there:",
        "Compile both with the same flag. " + _REBUILD,
    ),
    "standard": (
        "c++-standard",
        "was compiled with an older C++ standard than TensorFlow's {standard}, in which Abseil "
        "has classes of its own for the standard library's. So TensorFlow has none of:",
        "Remove -std=c++11 or -std=c++14. " + _REBUILD,
    ),
    "parameters": (
        "tensorflow-version",
        "was compiled with the headers of another TensorFlow, or with a stale copy of one. "
        "TensorFlow {version} has these with other parameters:",
        _REBUILD,
    ),
    "not exported": (
        "not-exported",
        "uses what the headers of TensorFlow {version} declare, but its libraries do not export:",
        "Use something else, or add a source that defines them. No flag helps.",
    ),
    "cuda runtime": (
        "cuda-runtime",
        "is not linked to the CUDA runtime or library that has:",
        LINK_CUDA,
    ),
    "launcher": (
        "cuda-launcher",
        "lacks its own CUDA code. Its GPU kernels call launchers that were never linked in:",
        "Give its .cu files to `tfops build` too, or link their objects in. For the CPU alone, "
        "put the GPU code under #if GOOGLE_CUDA and leave that undefined. `tfops build` does so "
        "by itself, unless a CPU kernel refers to the launcher too.",
    ),
    "missing": (
        "missing-symbol",
        "has unresolved symbols, which are neither in it nor in TensorFlow {version}:",
        "Add the source or library that defines them.",
    ),
}


def explain_refusal(
    path: Path, dlerror: str, tensorflow: Installation, environment: Mapping[str, str]
) -> Unusable:
    linkage = linkage_of(path, environment, dlerror)
    try:
        with open_binary(path) as library:
            problems = list(_problems(library, linkage, dlerror, tensorflow))
    except Damaged:
        problems = []
    unknown = Problem("refused", "cannot be opened.", "")
    return Unusable(*problems or [unknown], dlerror=dlerror, symbols=linkage.unresolved)


def _problems(
    library: Binary, linkage: Linkage, dlerror: str, tensorflow: Installation
) -> Iterator[Problem]:
    if release := release_by_symbols(linkage.unresolved, tensorflow):
        yield built_for(release, tensorflow.version)
    elif linkage.not_found:  # A missing library also explains its unresolved symbols.
        yield from map(_missing_library, linkage.not_found)
    elif newer := re.search(r"(\S+): version [`'](\S+)' not found", dlerror):
        message = f"was built on a newer system: it needs {newer[2]}, which {newer[1]} lacks."
        fix = "Rebuild it on this machine. In a conda environment, update libstdcxx-ng."
        yield Problem("system-library", message, fix)
    elif linkage.unresolved:
        yield from _unresolved(library, linkage, tensorflow)


def _missing_library(name: str) -> Problem:
    if re.match(_CUDA_LIBRARY, name):
        message = f"needs the CUDA runtime or library {name}, which is not installed or not found."
        fix = f"Install it, or rebuild for the CPU with `tfops build`. {SEARCH_ADVICE}"
        return Problem("cuda-runtime", message, fix)
    message = f"needs the library {name}, which the dynamic linker cannot find."
    return Problem("missing-library", message, f"Install it, if it is missing. {SEARCH_ADVICE}")


def _unresolved(library: Binary, linkage: Linkage, tensorflow: Installation) -> Iterator[Problem]:
    own = [Path(tensorflow.library_dir, name) for name in (FRAMEWORK_LIBRARY, CC_LIBRARY)]
    others = [path for path in linkage.found if path.name not in (FRAMEWORK_LIBRARY, CC_LIBRARY)]
    with contextlib.ExitStack() as stack:
        providers = [stack.enter_context(open_binary(path)) for path in own + others]
        searches = itertools.count()
        reasons = {
            symbol: _by_exports(symbol, providers, next(searches) < _MOST_SEARCHES)
            for symbol in linkage.unresolved
        }
    undecided = [symbol for symbol, reason in reasons.items() if reason is None]
    declared = _declared(undecided[:_MOST_SEARCHES], tensorflow)
    has_gpu_kernels = any("DEVICE_GPU" in name for name in library.imports())

    groups = defaultdict(list)
    for symbol, reason in reasons.items():
        text = demangle(symbol)
        is_launcher = re.search(_LAUNCHER, text) or (
            has_gpu_kernels and re.search("(?i)kernel|launch", text)
        )
        kind = "not exported" if symbol in declared else "launcher" if is_launcher else "missing"
        groups[reason or (kind, "")].append(text)
    facts = {
        "framework": FRAMEWORK_LIBRARY,
        "cc": CC_LIBRARY,
        "version": tensorflow.version,
        "standard": next((flag for flag in tensorflow.abi_flags if "std=" in flag), "-std=c++17"),
    }
    for kind, provider in sorted(groups, key=lambda group: list(_EXPLANATIONS).index(group[0])):
        cause, message, fix = _EXPLANATIONS[kind]
        message = message.format(provider=provider, **facts)
        yield Problem(cause, message, fix.format(**facts), groups[kind, provider])


def _by_exports(symbol: str, providers: Sequence[Binary], search: bool) -> tuple[str, str] | None:
    """Why the symbol is unresolved, and which library has a similar one.

    `providers` starts with TensorFlow's two libraries. Returns None if no export explains it.
    """
    if re.match(_CUDA_CALL, symbol):
        return "cuda runtime", ""
    for provider, reason in zip(providers, ("not linked", "other library")):
        if provider.exports(symbol):
            return reason, ""
    text = demangle(symbol)
    if re.search(_BEFORE_CXX17, text):
        return "standard", ""
    names, prefix = leading_names(symbol)
    if not (search and names and symbol.startswith("_Z")):
        return None
    reason_by_name = None
    for index, provider in enumerate(providers):
        found = itertools.islice(provider.names_starting(prefix), _MOST_SIMILAR_NAMES)
        for other in map(demangle, filter(provider.exports, found)):
            if _in_either_abi(other) == _in_either_abi(text):
                name = "TensorFlow" if index < 2 else provider.path.name
                return "new strings" if "cxx11" in text else "old strings", name
            if index < 2 and "(" in text and other.partition("(")[0] == text.partition("(")[0]:
                reason_by_name = "parameters", ""
    return reason_by_name


def _in_either_abi(text: str) -> str:
    text = re.sub(r"\bstd::string\b", _STD_STRING, text)
    return re.sub(r"__cxx11::|\[abi:cxx11\]|\s", "", text)


def _declared(symbols: Collection[str], tensorflow: Installation) -> set[str]:
    """The symbols that one of TensorFlow's headers declares."""
    wanted = {}
    for symbol in symbols:
        names = [name for name in leading_names(symbol)[0] if not name.startswith("lts_")]
        if names and (names[0] in _TENSORFLOW_NAMESPACES or symbol.startswith("TF_")):
            wanted[symbol] = names
    found: set[str] = set()
    headers = (
        Path(tensorflow.include_dir, top).rglob("*.h") for top in sorted(_TENSORFLOW_NAMESPACES)
    )
    for header in itertools.chain.from_iterable(headers if wanted else []):
        text = header.read_text(errors="replace")
        found.update(symbol for symbol, names in wanted.items() if _declares(text, names))
        if len(found) == len(wanted):
            break
    return found


def _declares(header: str, names: list[str]) -> bool:
    """Users put their own code in `namespace tensorflow` too, so the name alone proves nothing."""
    if names[-1] not in header:
        return False
    *scopes, name = map(re.escape, names)
    classes = [s for s in scopes if re.search(rf"\b(class|struct)\s[\w ]*\b{s}\b", header)]
    spaces = set(re.findall(r"\w+", " ".join(re.findall(r"(?m)^namespace ([\w:]+)", header))))
    outer = {scope for scope in scopes if scope not in classes}
    # TensorFlow indents a class's members, and nothing else that a header declares.
    start = r"^ +" if classes else r"^(?=\w)"
    declaration = rf"(?m){start}([^\n(/]*[ *&])?{name}\b\s*[(;:{{]"
    return outer <= spaces <= outer | {"internal", "detail", "std", "Eigen"} and bool(
        re.search(declaration, header)
    )
