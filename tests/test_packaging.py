"""The wheel, and the names that programs may rely on."""

import shutil
import subprocess
import sys
import zipfile

import pytest

import quantdialect
from quantdialect import passes, runtimes
from quantdialect.dialect import qnn

from support import ENVIRONMENT, ROOT


@pytest.mark.slow
def test_the_wheel_has_every_module_and_works_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in ("quantdialect", "passes", "tools"):
        shutil.copytree(ROOT / folder, source / folder, symlinks=True)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", source], check=True)
    (wheel,) = source.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
        shipped = {name for name in archive.namelist() if ".dist-info" not in name}
    homes = {"quantdialect": "", "passes": "quantdialect/", "tools": "quantdialect/"}
    modules = {
        prefix + path.relative_to(ROOT).as_posix()
        for folder, prefix in homes.items()
        for path in (ROOT / folder).rglob("*.py")
    }
    assert shipped == modules | {"quantdialect/py.typed"}

    code = "import quantdialect.tools.quant_run as tool; print(tool.__file__); exit(tool.main())"
    example = ROOT / "examples/tf_fq_perchannel"
    arguments = f"{example}.mlir", "--input", f"{example}.npz", "--expect", f"{example}.npz"
    printed = subprocess.check_output(
        [sys.executable, "-c", code, *arguments],
        cwd=tmp_path,
        env=ENVIRONMENT | {"PYTHONPATH": str(site)},
        text=True,
    )
    assert printed.startswith(str(site))


def test_every_public_name_exists_and_is_documented():
    pages = {quantdialect: "python", passes: "python", qnn: "qnn", runtimes: "extending"}
    for module, page in pages.items():
        manual = (ROOT / f"docs/{page}.md").read_text()
        for name in module.__all__:
            assert getattr(module, name)
            assert f"`{name}" in manual or f"\n{name}(" in manual, name


def test_the_core_imports_no_frontend_or_back_end_library():
    code = """
import sys, quantdialect
from quantdialect.passes import FuseQuantOpsPass, QuantToArithPass
module = quantdialect.load("examples/qat_conv.mlir")
for step in (FuseQuantOpsPass(), QuantToArithPass()):
    step.apply(quantdialect.make_context(), module)
quantdialect.Program(module)
print(*sys.modules)"""
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert "quantdialect.dialect.qnn" in modules
    libraries = {"onnx", "onnxruntime", "ai_edge_litert", "flatbuffers", "iree", "matplotlib"}
    assert not libraries & {name.partition(".")[0] for name in modules}
