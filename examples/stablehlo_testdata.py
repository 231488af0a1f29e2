"""
Checks the quantized programs of StableHLO's own test data against their stored values.

    pip install '.[iree]'
    python examples/stablehlo_testdata.py stablehlo/testdata/quantized
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import quantdialect


def gives_its_stored_value(path: Path, fuse: bool) -> bool:
    """Its main function hands the stored and the computed value to a `check.eq`."""
    module = quantdialect.load(path)
    check = next(op for op in module.walk() if "call_target_name" in op.properties)
    main = check.parent_op()
    main.body.block.last_op.operands = check.operands
    main.update_function_type()
    stored, computed = quantdialect.Program(module, fuse=fuse)()
    return np.array_equal(computed, stored, equal_nan=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[1])
    parser.add_argument("folder", type=Path)
    paths = sorted(parser.parse_args().folder.glob("*.mlir"))
    wrong = [
        path.name
        for path in paths
        if not all(gives_its_stored_value(path, fuse) for fuse in (False, True))
    ]
    print(f"{len(paths) - len(wrong)} of {len(paths)} programs give their stored values", *wrong)
    sys.exit(bool(wrong) or not paths)


if __name__ == "__main__":
    main()
