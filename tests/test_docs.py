"""
The examples in the README and the docs.

An `mlir` or `c` block that starts with `// NAME.mlir` or `// NAME.c` is saved under that name. A
`console` block, or an `mlir` block that starts with `// $ `, is run and compared. A `pycon` block
is a doctest.
In expected output, `...` stands for anything.
"""

import doctest
import re
import subprocess

import pytest

from support import ENVIRONMENT, ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
OPTIONS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
NEEDS = {
    "README.md": ("ai_edge_litert",),
    "onnx-quantized.md": ("onnx",),
    "tflite.md": ("ai_edge_litert",),
    "calibrate.md": ("onnx", "matplotlib"),
    "compile.md": ("onnx",),
    "cortex-m.md": ("onnx",),
    "export.md": ("onnx",),
    "walkthrough.md": ("onnx", "onnxruntime", "ai_edge_litert", "tflite_micro"),
    "onnx.md": ("onnx", "iree.compiler", "matplotlib"),
}


def blocks(page):
    return re.findall(r"^```(mlir|c|console|pycon)\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.name)
def test_examples(page, tmp_path, monkeypatch):
    for module in NEEDS.get(page.name, ()):
        pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)
    for folder in ("examples", "tests"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    names = {}
    for language, text in blocks(page):
        if language == "pycon":
            test = doctest.DocTestParser().get_doctest(text, names, page.name, str(page), 0)
            assert (
                not doctest.DocTestRunner(optionflags=OPTIONS).run(test, clear_globs=False).failed
            )
            names = test.globs
        elif name := re.match(r"// (\S+\.(?:mlir|c))\n", text):
            (tmp_path / name[1]).write_text(text)
        else:
            run_transcript(text.removeprefix("// "))


def run_transcript(text):
    assert text.startswith("$ ")
    for entry in re.split(r"^\$ ", text.replace("\\\n", ""), flags=re.M)[1:]:
        command, _, expected = entry.partition("\n")
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(
            command, shell=True, env=ENVIRONMENT, text=True, check=False, **streams
        )
        assert doctest.OutputChecker().check_output(expected, done.stdout, OPTIONS), done.stdout


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
