import gc
import os

import hypothesis
import pytest

# The tests of the cache switch it on, in a folder of their own.
os.environ["QUANTDIALECT_CACHE"] = "off"
os.environ["QUANTDIALECT_TRACEBACK"] = "1"
# Each core has a worker already.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# IR is a large graph, which frequent collections walk for nothing.
gc.set_threshold(200_000, 20, 100)

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
pytest.register_assert_rewrite("support")


@pytest.fixture(params=["numpy", "iree"])
def engine(request):
    if request.param == "iree":
        pytest.importorskip("iree.compiler")
    return request.param


def _fail_instead_of_skipping(report):
    if report.skipped and os.environ.get("QUANTDIALECT_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipping is not allowed here: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_instead_of_skipping((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_instead_of_skipping((yield))
