import re

import numpy as np
import pytest
from exporting import needs_extra, run_as_printed
from forking import run_forked
from PIL import Image
from support import ROOT

pytestmark = pytest.mark.slow

DEMO = ROOT / "examples" / "demo.py"


@pytest.mark.parametrize("own_photograph", [False, True])
def test_the_demo_checks_times_and_draws(tmp_path, own_photograph):
    arguments = []
    if own_photograph:
        arguments = [tmp_path / "small and grey.png"]
        Image.fromarray(np.full((9, 31), 128, np.uint8)).save(arguments[0])
    output = run_forked(DEMO, *arguments, cwd=tmp_path).stdout
    assert "Gradient check passed" in output
    assert re.search(r"forward +\d+\.\d+ ms", output)
    with Image.open(tmp_path / "out" / "roi_pool_demo.png") as picture:
        assert np.asarray(picture).std() > 10


def test_the_demo_names_a_file_that_is_no_photograph(write):
    result = run_forked(DEMO, write("notes.jpg", "text"), check=False)
    assert result.returncode == 1
    assert "Cannot read the photograph" in result.stderr


@needs_extra("onnx")
@needs_extra("litert")
def test_the_detector_learns_and_draws_and_its_head_runs_without_this_package(tmp_path):
    pytest.importorskip("keras", "3")
    arguments = ["--epochs", 6, "--export", "out"]
    output = run_forked(ROOT / "examples/train_detector.py", *arguments, cwd=tmp_path).stdout
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", output)]
    assert len(losses) == 6 and losses[-1] < 0.6 * losses[0]
    found, shapes = map(int, re.search(r"Found (\d+) of (\d+)", output).groups())
    assert found > 0.4 * shapes
    with Image.open(tmp_path / "out" / "detections.png") as picture:
        assert np.asarray(picture).std() > 10

    inputs, expected = (dict(np.load(tmp_path / f"out/{n}.npz")) for n in ("inputs", "outputs"))
    _, *exports = output.split("Exported ")
    assert len(exports) == 3
    for printed in exports:
        (outputs,) = run_as_printed(printed, [inputs], tmp_path)
        for actual, wanted in zip(outputs, expected.values()):
            np.testing.assert_allclose(actual, wanted, atol=1e-4)


def test_pointnet_learns_and_draws(tmp_path):
    pytest.importorskip("keras", "3")
    output = run_forked(ROOT / "examples/train_pointnet.py", "--epochs", 4, cwd=tmp_path).stdout
    correct, shapes = map(int, re.search(r"Classified (\d+) of (\d+)", output).groups())
    assert correct > 0.7 * shapes
    with Image.open(tmp_path / "out" / "point_groups.png") as picture:
        assert np.asarray(picture).std() > 10


@pytest.mark.parametrize("name", ["soft_dtw", "rnnt_loss"])
def test_a_derived_loss_matches_its_reference(name):
    assert "match the reference" in run_forked(ROOT / "examples" / f"{name}.py").stdout


def test_the_rasterizer_fits_a_picture(tmp_path):
    arguments = ["--shapes", 30, "--steps", 40]
    output = run_forked(ROOT / "examples" / "rasterize.py", *arguments, cwd=tmp_path).stdout
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", output)]
    assert "match the reference" in output and losses[-1] < 0.5 * losses[0]
    with Image.open(tmp_path / "out" / "ellipses.png") as picture:
        original, fitted = np.hsplit(np.asarray(picture) / 255, 2)
    assert np.mean((original - fitted) ** 2) < 1.1 * losses[-1]


def program_of(page):
    """The page's Python. A C++ block that starts with "// NAME" or "// Add to NAME" is saved."""
    steps = []
    for language, code in re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        if language == "python":
            steps.append(code)
        elif file := re.match(r"// (Add to )?(\w+\.\w+)\n", code):
            mode = "a" if file[1] else "w"
            steps.append(f"with open({file[2]!r}, {mode!r}) as file: file.write({code!r})")
    return "\n".join(steps)


def expected_output(code):
    return re.findall(r"^ *print\(.*\)  # (.*)$", code, re.MULTILINE)


# A page of the manual is run if its code says what it prints.
MANUAL = sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))
PAGES = ["README.md", *(page for page in MANUAL if expected_output(program_of(page)))]


@pytest.mark.parametrize("page", PAGES)
def test_a_page_prints_what_it_says(page, tmp_path, request):
    code = program_of(page)
    if "jit_compile=True" in code:
        request.getfixturevalue("bridge")
    if "tfops.layers" in code:
        pytest.importorskip("keras", "3")
    expected = expected_output(code)
    assert expected
    assert run_forked(code, cwd=tmp_path).stdout.splitlines() == expected
