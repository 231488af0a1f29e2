import gc
import os
import sys
from pathlib import Path

import hypothesis
import pytest

import effort

# The tests of the cache switch it on, in a folder of their own.
os.environ["QUANTDIALECT_CACHE"] = "off"
os.environ["QUANTDIALECT_TRACEBACK"] = "1"
# A make that a test starts cannot reach the job server of the one that runs the tests.
os.environ.pop("MAKEFLAGS", None)
# Each core has a worker already.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# IR is a large graph, which frequent collections walk for nothing.
gc.set_threshold(200_000, 20, 100)

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
pytest.register_assert_rewrite("support")

OUTSIDE_PACKAGES = ("iree", "onnx", "onnxruntime", "ai_edge_litert", "tflite_micro", "build")


def pytest_addoption(parser):
    add = parser.getgroup("quantdialect").addoption
    add("--rounds", type=int, default=1, help="run this many times as many random cases")
    add("--device", help="run IREE's differential tests on this device, such as cuda")
    add("--float-models", type=Path, help="quantize the .onnx files of this folder in every form")
    add("--no-outside-tools", action="store_true", help="skip what needs a runtime or a compiler")
    add("--no-skips", action="store_true", help="fail a test that would be skipped")


def pytest_configure(config):
    effort.ROUNDS = config.option.rounds
    effort.DEVICE = config.option.device
    effort.FLOAT_MODELS = config.option.float_models
    if config.option.no_outside_tools:
        effort.USES_OUTSIDE_TOOLS = False
        sys.modules.update(dict.fromkeys(OUTSIDE_PACKAGES))
    if config.option.no_skips:
        config.pluginmanager.register(NoSkips())


def pytest_collection_modifyitems(config, items):
    if config.option.rounds == 1:
        config.hook.pytest_deselected(items=[item for item in items if _is_long(item)])
        items[:] = [item for item in items if not _is_long(item)]


def _is_long(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return any(mark.kwargs.items() <= parameters.items() for mark in item.iter_markers("long"))


@pytest.fixture(params=["numpy", "iree"])
def engine(request):
    if request.param == "iree":
        pytest.importorskip("iree.compiler")
    return request.param


class NoSkips:
    """Turns each skip into a failure."""

    @staticmethod
    def failing(report):
        if report.skipped:
            report.outcome = "failed"
            report.longrepr = f"skipping is not allowed here: {report.longrepr}"
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self):
        return self.failing((yield))

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self):
        return self.failing((yield))
