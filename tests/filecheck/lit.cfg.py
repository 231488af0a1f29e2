import os
import sysconfig
from importlib.util import find_spec

import lit.formats

config = globals()["config"]
config.name = "quantdialect"
config.suffixes = [".mlir"]
config.test_format = lit.formats.ShTest()
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(config.test_source_root, "..", "..", "build", "lit")
config.environment["PATH"] = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
config.environment["QUANTDIALECT_CACHE"] = "off"
# Each core has a test already, and OpenBLAS's idle threads would spin.
config.environment["OPENBLAS_NUM_THREADS"] = "1"
config.substitutions += [
    ("%round_trip", "quant-opt --mlir-print-op-generic %s | quant-opt"),
    ("%verify", "quant-opt %s --split-input-file --verify-diagnostics"),
]
if "coverage" in globals()["lit_config"].params:
    passes = os.path.realpath(os.path.join(config.test_source_root, "..", "..", "passes"))
    script = os.path.join(sysconfig.get_path("scripts"), "quant-opt")
    config.environment["COVERAGE_FILE"] = os.environ["COVERAGE_FILE"]
    measured = f"python -m coverage run --parallel-mode --source {passes} {script}"
    config.substitutions.append((r"\bquant-opt(?= |$)", measured))
if find_spec("iree") and find_spec("iree.compiler"):
    config.available_features.add("iree")
