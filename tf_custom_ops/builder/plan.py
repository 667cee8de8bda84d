"""Everything about a build that is known before it runs: commands and cache keys."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..base.errors import BuildError
from ..base.files import digest_file, digest_values
from ..toolchain import environment, flags, machine
from ..toolchain.compiler import Compiler, environment_flags, find_compiler
from ..toolchain.installation import Installation, find_tensorflow
from ..toolchain.package import HEADERS
from .options import Options, deciding_options, define_flags, wants_fixes
from .outputs import write_output
from .sources import is_cuda

if TYPE_CHECKING:
    from .cuda_plan import CudaPlan

_INCLUDE_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH")
_TOOL_VARIABLES = ("COMPILER_PATH", "GCC_EXEC_PREFIX")
_LINK_VARIABLES = ("LIBRARY_PATH", "LD_RUN_PATH")
_LINKS_CODE = re.compile(
    r"(?!-l(m|z|dl|rt|pthread|gomp|:?(lib)?tensorflow.*)$)(-l|.*\.(o|a|so[.\d]*)$)"
)
# TensorFlow deprecates most of what an inherited source says, down to `int64` and `Status`.
_QUIET = "-Wno-deprecated-declarations"
_DEBUG_FLAGS = ["-g", "-O0", "-DTFOPS_DEBUG"]


@dataclass(frozen=True)
class Plan:
    name: str
    sources: list[Path]
    tensorflow: Installation
    compiler: Compiler
    cflags: list[str]  # The user's alone, like ldflags.
    ldflags: list[str]
    is_support: bool = False  # Whether it compiles the package's part of a library.
    fixes: bool = False  # Whether old sources get the fixes that they need.
    folders: Sequence[Path] = ()  # Those that stood for some of the sources.
    # The functions that each source called and that an earlier try at this build did not find.
    missing: Mapping[Path, list[str]] = field(default_factory=dict)
    copy: Path | None = None  # What the compiler reads in place of the source.
    cuda: CudaPlan | None = None
    cuda_left_out: Sequence[Path] = ()
    why_no_cuda: str = ""
    given_sources: Sequence[Path] = ()  # With those that the build leaves out.
    # What a build on another machine has to be given, with the flags of this one's environment.
    portable_options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def user_cflags(self) -> list[str]:
        """Every flag that the user gave the compiler, in `CXX` or otherwise."""
        return [*self.compiler.arguments, *self.cflags]

    def is_native(self) -> bool:
        return any(flag.endswith("=native") for flag in self.user_cflags)

    def compile_command(self, source: Path, first: Sequence[str] = ()) -> list[str]:
        """A header is precompiled. `first` comes before every other flag.

        The command for a CUDA file is clang's, which is what editors understand.
        """
        language = "c++-header" if source.suffix == ".h" else "cuda" if is_cuda(source) else "c++"
        # tfops/vectors.h includes the file that this macro names, and has to find it.
        beside = ["-iquote", str(source.parent)] if b"TFOPS_LOOPS" in source.read_bytes() else []
        return [
            *self.compiler.command,
            *first,
            *self.compile_flags(),
            *beside,
            *("-x", language, "-c", str(source)),
        ]

    def compile_flags(self) -> list[str]:
        cuda = self.cuda.toolkit.compile_flags if self.cuda else []
        ours = [*self.compiler.own_flags, *cuda, *flags.compile_flags(self.tensorflow), _QUIET]
        return [*ours, *self.cflags]

    def nvcc_command(self) -> list[str]:
        assert self.cuda
        standard = f"-std=c++{flags.standard_year(self.compile_flags()) % 100}"
        has_own = any(flag.lstrip("-").startswith("std") for flag in self.cuda.flags)
        return [self.cuda.toolkit.nvcc, *[standard] * (not has_own), *self.cuda.flags]

    def without_cuda(self, reason: str) -> Plan:
        kept = [source for source in self.sources if not is_cuda(source)]
        left_out = [source for source in self.sources if is_cuda(source)]
        return replace(self, sources=kept, cuda=None, cuda_left_out=left_out, why_no_cuda=reason)

    def toolchain_key(self) -> str:
        """Covers all that decides what a given text compiles to."""
        command = [*self.compiler.command, *self.compile_flags()]
        return digest_values(
            self.tensorflow.fingerprint,
            self.compiler.fingerprint,
            command,
            [os.environ.get(name) for name in _INCLUDE_VARIABLES + _TOOL_VARIABLES],
            self.is_native() and machine.processor_features(),
        )

    def object_key(self, source: Path) -> str:
        repairs = self.fixes and [self.missing.get(source)]
        nvcc = self.cuda and is_cuda(source) and self.cuda.key
        return digest_values(
            "object", self.toolchain_key(), source, digest_file(source), repairs, nvcc
        )

    def library_key(self) -> str:
        objects = [self.object_key(source) for source in self.sources]
        linking = [
            self.ldflags,
            flags.link_flags(self.tensorflow),
            [*map(os.environ.get, _LINK_VARIABLES)],
        ]
        fallback = self.cuda and self.cuda.is_optional
        return digest_values("library", objects, linking, self.folders, fallback)

    def links_more(self) -> bool:
        """Whether other code is linked in, which may be the CUDA half of these sources."""
        return bool(self.cuda) or any(_LINKS_CODE.match(flag) for flag in self.ldflags)

    def include_dirs(self) -> list[str]:
        given = [*self.user_cflags, *environment.include_path_flags()]
        options = flags.option_values(given, "-I", "-iquote", "-isystem", "-idirafter")
        return [folder for _, folder in options]

    def system_dirs(self, source: Path) -> tuple[str, ...]:
        headers = self.tensorflow.include_dir
        compiler_prefix = Path(os.path.realpath(self.compiler.command[0])).parent.parent
        folders = [headers, os.path.realpath(headers), str(HEADERS)]
        folders += ["/usr/include", "/usr/lib", "/usr/bin", "/bin", "/lib"]
        folders += [str(compiler_prefix / "lib"), str(compiler_prefix / "bin")]
        if self.cuda:
            folders += [*self.cuda.toolkit.include_dirs, *self.cuda.toolkit.library_dirs]
        return tuple(f"{folder}/" for folder in folders if not source.is_relative_to(folder))

    def library_dirs(self) -> list[str]:
        given = [*self.user_cflags, *self.ldflags]
        listed = [*filter(None, os.environ.get("LIBRARY_PATH", "").split(os.pathsep))]
        return [folder for _, folder in flags.option_values(given, "-L")] + listed


def make_plan(
    name: str,
    sources: list[Path],
    options: Options,
    folders: Sequence[Path] = (),
    saved_environment: Mapping[str, list[str]] | None = None,
) -> Plan:
    """A rebuild gives `saved_environment`: the flags of the first build's environment.

    It then takes nothing from this machine's but where the tools are.
    """
    tensorflow, compiler = find_tensorflow(), find_compiler()
    chosen = deciding_options(options)
    cxxflags, ldflags_variable = environment_flags("CXXFLAGS"), environment_flags("LDFLAGS")
    if saved_environment is not None:
        compiler = compiler.with_arguments(_tool_locations(compiler.arguments))
        cxxflags = [*_tool_locations(cxxflags), *saved_environment["cflags"]]
        ldflags_variable = [*_tool_locations(ldflags_variable), *saved_environment["ldflags"]]
    # Later flags win, so a call's own come after the environment's.
    cflags = {
        "include_dirs": [f"-I{folder}" for folder in chosen.get("include_dirs", [])],
        "CXXFLAGS": cxxflags,
        "debug": _DEBUG_FLAGS if chosen.get("debug") else [],
        "defines": define_flags(chosen.get("defines")),
        "cflags": chosen.get("cflags", []),
    }
    ldflags = {"LDFLAGS": ldflags_variable, "ldflags": chosen.get("ldflags", [])}
    for origin, given in {"CXX": compiler.command[1:], **cflags, **ldflags}.items():
        flags.check_user_flags(given, origin, tensorflow)
    plan = Plan(
        name=name,
        sources=sources,
        tensorflow=tensorflow,
        compiler=compiler,
        cflags=[flag for given in cflags.values() for flag in given],
        ldflags=[flag for given in ldflags.values() for flag in given],
        fixes=wants_fixes(options),
        folders=list(folders),
        given_sources=sources,
        portable_options={
            **_for_another_machine(chosen, any(map(is_cuda, sources))),
            "environment_cflags": [*compiler.arguments, *cxxflags],
            "environment_ldflags": ldflags_variable,
        },
    )
    return _with_cuda(plan, options) if any(map(is_cuda, sources)) else plan


def _tool_locations(given: list[str]) -> list[str]:
    return environment.separate_tool_locations(given)[0]


def _for_another_machine(chosen: Mapping[str, Any], has_cuda: bool) -> dict[str, Any]:
    # Whoever rebuilds the library has other GPUs, or no nvcc.
    here = ["cuda_archs", *["cuda"] * bool(chosen.get("cuda"))]
    options = {name: value for name, value in chosen.items() if name not in here}
    options["cflags"] = [*chosen.get("cflags", []), *environment.include_path_flags()]
    if has_cuda:
        options["nvcc_flags"] = [
            *environment.deciding_nvcc_flags("NVCC_PREPEND_FLAGS"),
            *chosen.get("nvcc_flags", []),
            *environment.deciding_nvcc_flags("NVCC_APPEND_FLAGS"),
        ]
    return options


def _with_cuda(plan: Plan, options: Options) -> Plan:
    from .cuda_plan import plan_cuda  # Most loads have no use for it.

    cuda = plan_cuda(plan.sources, plan.folders, options)
    if not isinstance(cuda, str):
        return replace(plan, cuda=cuda)
    if all(map(is_cuda, plan.sources)):
        raise BuildError(f"{plan.name} has only CUDA sources, and {cuda}.")
    return plan.without_cuda(cuda)


def files_named_in(given: list[str]) -> list[str]:
    """Version scripts, plugins and the like, which no depfile or link trace lists."""
    words = [
        word
        for flag in given
        if not flag.startswith("-D")
        for word in re.split(r"(?:^|,)-T|[,=]", flag)
    ]
    return [word for word in words if os.path.isfile(word)]


def write_compile_commands(plan: Plan, path: Path) -> None:
    # Editors parse with clang whatever the compiler, and report g++'s own flags as errors.
    neutral = replace(plan, compiler=replace(plan.compiler, own_flags=[]))
    entries = [
        {"directory": os.getcwd(), "file": str(file), "arguments": neutral.compile_command(file)}
        for file in plan.sources
    ]
    destination = path / "compile_commands.json" if path.is_dir() else path
    write_output(destination, json.dumps(entries, indent=2).encode() + b"\n")
