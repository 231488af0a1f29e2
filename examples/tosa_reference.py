"""
Converts models to TOSA, and checks that Arm's reference model gives the bits that we do.

    python -m venv build/tosa && build/tosa/bin/pip install tosa-tools
    python examples/tosa_reference.py --tools build/tosa/bin model.tflite

`tosa-tools` pins an older NumPy, so it has an environment of its own. The reference model also
checks the specification's conditions on values, such as that no sum overflows.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import quantdialect
from quantdialect import passes


def run_on_reference(text, inputs, results, tools):
    """Runs generic TOSA text, with this many results, on arrays of signed integers."""
    arguments = [f"TosaInput_{number}" for number in range(len(inputs))]
    outputs = [f"TosaOutput_{number}" for number in range(results)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def call(tool, *flags):
            command = [Path(tools).absolute() / tool, *flags]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            if done.returncode:
                raise RuntimeError(f"{tool} failed: {(done.stderr + done.stdout)[:2000]}")

        (folder / "model.mlir").write_text(text)
        for argument, array in zip(arguments, inputs, strict=True):
            np.save(folder / argument, array)
        call("tosa-translate", "--serialize", "model.mlir", "-o", "model.tosa")
        files = []
        for side, names in (("ifm", arguments), ("ofm", outputs)):
            files += [f"--{side}_name", ",".join(names)]
            files += [f"--{side}_file", ",".join(f"{each}.npy" for each in names)]
        folders = ["--flatbuffer_dir", ".", "--output_dir", "."]
        call("tosa_reference_model", "--tosa_file", "model.tosa", *folders, *files)
        return [np.load(folder / f"{output}.npy") for output in outputs]


def check(path, tools, samples):
    """Counts the results that differ on random codes, and all results."""
    context, module = quantdialect.make_context(), quantdialect.load(path)
    passes.ConvertFakeQuantPass().apply(context, module)
    for step in (passes.IntegerIoPass(), passes.FormQnnOpsPass(), passes.StripFuncQuantTypesPass()):
        step.apply(context, module)
    # Without its marks, both sides take signed integers, and take state as any other argument.
    function = module.ops.first
    function.arg_attrs = function.res_attrs = None
    program = quantdialect.Program(module.clone())
    passes.ConvertQnnToTosaPass().apply(context, module)
    text = quantdialect.print_module(module, generic=True)
    if any(op.name.startswith("quant.") for op in module.walk()):
        raise RuntimeError("it has inputs or outputs that must be floats")
    types = [argument.type for argument in function.args]
    random, misses, count = np.random.default_rng(0), 0, 0
    for _ in range(samples):
        inputs = [
            random.integers(0, 2**32, type.get_shape()).astype(f"int{type.element_type.bitwidth}")
            for type in types
        ]
        expected = program.run(inputs)
        results = run_on_reference(text, inputs, len(expected), tools)
        for result, wanted in zip(results, expected, strict=True):
            misses += int((result.astype(wanted.dtype) != wanted).sum())
            count += wanted.size
    return misses, count


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="+", type=Path, help=".tflite, .onnx or .mlir files")
    parser.add_argument("--tools", required=True, type=Path, help="where tosa-translate is")
    parser.add_argument("--samples", type=int, default=4, help="random inputs for each model")
    options = parser.parse_args()
    has_failed = False
    for path in options.models:
        try:
            misses, count = check(path, options.tools, options.samples)
            print(f"{path.name}: {misses} of {count} results differ")
        except (quantdialect.QuantError, RuntimeError, OSError) as error:
            print(f"{path.name}: {error}", file=sys.stderr)
            misses = 1
        has_failed |= misses > 0
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
