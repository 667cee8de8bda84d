"""Everything about a build that is known before it runs: its files, tools and flags."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..base.errors import BuildError
from ..base.files import digest_values
from ..base.text import read_text
from ..cache.store import SOURCES, Cache
from ..toolchain import environment, flags, instructions, machine, pkg_config
from ..toolchain.compiler import Compiler, environment_flags, find_compiler
from ..toolchain.installation import Installation, find_tensorflow
from ..toolchain.package import HEADERS
from .options import define_flags
from .recipe import Recipe
from .sources import is_c, is_cuda

if TYPE_CHECKING:
    from .cuda_plan import CudaPlan

_COMPILER_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX")
# TensorFlow deprecates most of the names that kernels use, down to `int64` and `Status`.
_QUIET = "-Wno-deprecated-declarations"
_CXX_ONLY = re.compile(r"--?std=\w+\+\+\w+|-f(permissive|visibility-inlines-hidden)")
_DEBUG_FLAGS = ["-g", "-O0", "-DTFOPS_DEBUG"]


@dataclass(frozen=True)
class Plan:
    """How to build a recipe on this machine.

    Attributes:
        sources: The files to compile.
        given_sources: The same, with those that the build leaves out.
        cflags: The user's compiler flags, from the options and from the environment.
        ldflags: The user's linker flags.
        portable_options: The options that give the same library on another machine.
        copy: A file that the compiler reads in place of the source. See `copy_of`.
        copy_flags: More flags for compiling that copy, which do not change its code.
        may_precompile: False if a second compile of a source is no sign that it is being edited.
    """

    recipe: Recipe
    name: str
    sources: list[Path]
    given_sources: list[Path]
    tensorflow: Installation
    compiler: Compiler
    cflags: list[str]
    ldflags: list[str]
    portable_options: Mapping[str, Any]
    cuda: CudaPlan | None = None
    cuda_left_out: Sequence[Path] = ()
    why_no_cuda: str = ""
    copy: Path | None = None
    copy_flags: Sequence[str] = ()
    may_precompile: bool = True

    @property
    def title(self) -> str:
        """What messages call the library."""
        is_unnamed = self.recipe.folders and not self.recipe.name
        return self.recipe.folders[0].name if is_unnamed else self.name

    @property
    def user_cflags(self) -> list[str]:
        """Every flag that the user gave the compiler, in `CXX` or otherwise."""
        return [*self.compiler.arguments, *self.cflags]

    def is_native(self) -> bool:
        return any(flag.endswith("=native") for flag in self.user_cflags)

    def compile_command(self, source: Path, first: Sequence[str] = ()) -> list[str]:
        """The flags in `first` come before all others. The command for a header precompiles it.

        The command for a CUDA file is clang's, which is what editors understand.
        """
        language = "c++-header" if source.suffix == ".h" else "cuda" if is_cuda(source) else "c++"
        # tfops/vectors.h includes the file that this macro names, and has to find it.
        beside = ["-iquote", str(source.parent)] if _has_vector_loops(source) else []
        command = [*self.compiler.command, *first, *self.compile_flags(), *beside]
        if is_c(source):
            language, command = "c", [word for word in command if not _CXX_ONLY.fullmatch(word)]
        return [*command, "-x", language, "-c", str(source)]

    def compile_flags(self) -> list[str]:
        cuda = self.cuda.toolkit.compile_flags if self.cuda else []
        ours = [*self.compiler.own_flags, *cuda, *flags.compile_flags(self.tensorflow), _QUIET]
        return [*ours, *flags.FOR_PLAIN_LOOPS, *self.cflags]

    def for_source(self, source: Path) -> Plan:
        """A source without vector loops compiles to the same object for any `only_isa`."""
        if not self.recipe.only_isa or _has_vector_loops(source):
            return self
        narrowing = instructions.only(self.recipe.only_isa)
        return replace(self, cflags=[flag for flag in self.cflags if flag not in narrowing])

    def without_cuda(self, reason: str) -> Plan:
        kept = [source for source in self.sources if not is_cuda(source)]
        left_out = [source for source in self.sources if is_cuda(source)]
        return replace(self, sources=kept, cuda=None, cuda_left_out=left_out, why_no_cuda=reason)

    def defining(self, symbols: Iterable[str]) -> Plan:
        """Returns a plan whose library also exports these symbols."""
        definitions = [f"-Wl,--defsym={symbol}=1" for symbol in sorted(symbols)]
        return self.linking_with([*self.ldflags, *definitions])

    def linking_with(self, ldflags: Iterable[str]) -> Plan:
        return replace(self, ldflags=[*ldflags])

    def tools_key(self) -> str:
        """Covers all that decides what a given command does."""
        return digest_values(
            self.tensorflow.fingerprint,
            self.compiler.fingerprint,
            [*map(os.environ.get, _COMPILER_VARIABLES)],
            self.is_native() and machine.processor_features(),
        )

    def command_key(self) -> str:
        """Covers all that decides what a given text compiles to, on this machine."""
        return digest_values(self.tools_key(), self.compiler.command, self.compile_flags())

    def include_dirs(self) -> list[str]:
        given = [*self.user_cflags, *environment.include_path_flags()]
        options = flags.option_values(given, "-I", "-iquote", "-isystem", "-idirafter")
        return [folder for _, folder in options]

    def system_dirs(self, source: Path) -> tuple[str, ...]:
        """Returns the folders whose files are not the user's, each with a final slash."""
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


def make_plan(recipe: Recipe, cuda_is_optional: bool = False) -> Plan:
    """With `cuda_is_optional`, an unusable CUDA toolkit gives a library for the CPU alone."""
    tensorflow, compiler, options = find_tensorflow(), find_compiler(), _with_packages(recipe)
    sources = [_stored(recipe)] if isinstance(recipe.sources, str) else recipe.sources
    cxxflags, ldflags_variable = environment_flags("CXXFLAGS"), environment_flags("LDFLAGS")
    if (saved := recipe.saved_environment) is not None:
        # A rebuild takes nothing from this machine's environment but where the tools are.
        compiler = compiler.with_arguments(_tool_locations(compiler.arguments))
        cxxflags = [*_tool_locations(cxxflags), *saved["cflags"]]
        ldflags_variable = [*_tool_locations(ldflags_variable), *saved["ldflags"]]
    # Later flags win, so a call's own flags come after the environment's.
    cflags = {
        "the package": [*flags.FOR_OWN_CODE] * recipe.is_own + instructions.only(recipe.only_isa),
        "include_dirs": [f"-I{folder}" for folder in options.get("include_dirs", [])],
        "CXXFLAGS": cxxflags,
        "debug": _DEBUG_FLAGS if options.get("debug") else [],
        "defines": define_flags(options.get("defines")),
        "cflags": options.get("cflags", []),
    }
    ldflags = {"LDFLAGS": ldflags_variable, "ldflags": options.get("ldflags", [])}
    for origin, given in {"CXX": compiler.command[1:], **cflags, **ldflags}.items():
        flags.check_user_flags(given, origin, tensorflow)
    has_cuda = any(map(is_cuda, sources))
    plan = Plan(
        recipe=recipe,
        name=recipe.name or sources[0].stem,
        sources=sources,
        given_sources=sources,
        tensorflow=tensorflow,
        compiler=compiler,
        cflags=[flag for given in cflags.values() for flag in given],
        ldflags=[flag for given in ldflags.values() for flag in given],
        portable_options={
            **_for_another_machine(options, has_cuda),
            "environment_cflags": [*compiler.arguments, *cxxflags],
            "environment_ldflags": ldflags_variable,
        },
    )
    return _with_cuda(plan, cuda_is_optional) if has_cuda else plan


def _has_vector_loops(source: Path) -> bool:
    return "TFOPS_LOOPS" in read_text(source).text


def _with_packages(recipe: Recipe) -> dict[str, Any]:
    """The packages become plain flags, so that a rebuild on another machine needs no .pc file."""
    options = dict(recipe.options)
    if packages := options.pop("packages", None):
        found = pkg_config.flags_of(packages)
        options["cflags"] = [*found.cflags, *options.get("cflags", [])]
        options["ldflags"] = [*options.get("ldflags", []), *found.ldflags]
    return options


def _stored(recipe: Recipe) -> Path:
    """Returns a file with the recipe's text."""
    name = "inline.cu" if recipe.options.get("cuda") else "inline.cc"
    data = str(recipe.sources).encode(errors="replace")
    return Cache.from_environment().put(SOURCES, name, data).keep()


def _tool_locations(given: list[str]) -> list[str]:
    return environment.separate_tool_locations(given)[0]


def _for_another_machine(given: Mapping[str, Any], has_cuda: bool) -> dict[str, Any]:
    # Whoever rebuilds the library has other GPUs, or no nvcc.
    local = ["cuda_archs", *["cuda"] * bool(given.get("cuda"))]
    options = {name: value for name, value in given.items() if name not in local}
    options["cflags"] = [*given.get("cflags", []), *environment.include_path_flags()]
    if has_cuda:
        options["nvcc_flags"] = [
            *environment.deciding_nvcc_flags("NVCC_PREPEND_FLAGS"),
            *given.get("nvcc_flags", []),
            *environment.deciding_nvcc_flags("NVCC_APPEND_FLAGS"),
        ]
    return options


def _with_cuda(plan: Plan, is_optional: bool) -> Plan:
    from .cuda_plan import plan_cuda  # noqa: PLC0415  Most loads have no use for CUDA.

    cuda = plan_cuda(plan.recipe.options, is_optional)
    if not isinstance(cuda, str):
        return replace(plan, cuda=cuda)
    if all(map(is_cuda, plan.sources)):
        raise BuildError(f"{plan.name} has only CUDA sources, and {cuda}.")
    return plan.without_cuda(cuda)


def files_named_in(given: list[str]) -> list[str]:
    """Returns version scripts, plugins and the like, which no depfile or link trace lists."""
    words = [
        word
        for flag in given
        if not flag.startswith("-D")
        for word in re.split(r"(?:^|,)-T|[,=]", flag)
    ]
    return [word for word in words if os.path.isfile(word)]
