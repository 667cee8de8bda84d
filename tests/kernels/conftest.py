import os
from pathlib import Path

import pytest
from support import ROOT, run

from tf_custom_ops.base.files import digest_file, digest_values

FLAGS = ["-Wall", "-Wextra", "-Werror", "-I", ROOT / "kernels/include"]
FLAGS += ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-D_GLIBCXX_ASSERTIONS"]


@pytest.fixture(scope="session")
def link_with_core(tmp_path_factory):
    """Links sources and kernels/core into a program with sanitizers and no TensorFlow."""
    folders = [ROOT / "kernels" / name for name in ("include", "core")]
    shared = [digest_file(file) for folder in folders for file in sorted(folder.rglob("*.*"))]
    kept = Path(os.environ["TFOPS_CACHE_DIR"], "core-objects")
    kept.mkdir(parents=True, exist_ok=True)

    def object_of(source):
        path = kept / f"{digest_values(shared, FLAGS[4:], digest_file(source))}.o"
        if not path.exists():
            language = ["-x", "c", "-std=c99"] if source.suffix == ".c" else ["-std=c++17"]
            partial = path.with_suffix(f".{os.getpid()}")
            run(["g++", *FLAGS, *language, "-c", source, "-o", partial])
            partial.rename(path)
        return path

    def link(*sources):
        program = tmp_path_factory.mktemp("core") / "program"
        objects = map(object_of, [*sources, ROOT / "kernels/core/core.cc"])
        run(["g++", *FLAGS, *objects, "-o", program])
        return program

    return link
