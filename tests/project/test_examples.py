import re
import sys

import numpy as np
import pytest
from PIL import Image
from support import ROOT, run, run_python

pytestmark = pytest.mark.slow

DEMO = [sys.executable, ROOT / "examples" / "demo.py"]


@pytest.mark.parametrize("own_photograph", [False, True])
def test_the_demo_checks_times_and_draws(tmp_path, own_photograph):
    arguments = []
    if own_photograph:
        arguments = [tmp_path / "small and grey.png"]
        Image.fromarray(np.full((9, 31), 128, np.uint8)).save(arguments[0])
    output = run([*DEMO, *arguments], cwd=tmp_path).stdout
    assert "Gradient check passed" in output
    assert re.search(r"forward +\d+\.\d+ ms", output)
    with Image.open(tmp_path / "out" / "roi_pool_demo.png") as picture:
        assert np.asarray(picture).std() > 10


def test_the_demo_names_a_file_that_is_no_photograph(write):
    result = run([*DEMO, write("notes.jpg", "text")], check=False)
    assert result.returncode == 1
    assert "Cannot read the photograph" in result.stderr


def test_the_readme_prints_what_it_says():
    code = "\n".join(
        re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    )
    expected = re.findall(r"^print\(.*\)  # (.*)$", code, re.MULTILINE)
    assert expected
    assert run_python(code, cwd=ROOT).stdout.splitlines() == expected
