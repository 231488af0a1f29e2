"""A convolution that TensorFlow trained with fake quantization, on its way to integer code."""

import re
import sys
from pathlib import Path

import numpy as np

import quantdialect
from quantdialect.passes import FormQnnOpsPass, ImportTfOpsPass, QuantToArithPass

MODEL = Path(__file__).with_suffix(".mlir")
WIDTH = 100
OUTPUT_STEP = 6 / 255


def show(title, module, pattern):
    """The ops whose lines match `pattern`, each with its result's type and little else."""
    print(f"\n{title}")
    for line in quantdialect.print_module(module).splitlines():
        if op := re.match(rf' *(%\w+ = "?(?:{pattern})[^<{{:]*).*(?:->| to| :) (\D.*)', line):
            text = f"  {op[1].strip()} : {op[2]}"
            text = re.sub(r"(\.\d{4})\d+(?!\d*e)", r"\1", text)
            print(text if len(text) <= WIDTH else f"{text[: WIDTH - 3]}...")


def main():
    ctx, module = quantdialect.make_context(), quantdialect.load(MODEL)
    show(f"examples/{MODEL.name}, as TensorFlow wrote it", module, r"tf\.(?!Const|Identity)")
    for step, title, pattern in [
        (ImportTfOpsPass(), "typed casts around float loops", r"quant\.[qd]cast"),
        (FormQnnOpsPass(), "one quantized layer", r"qnn\.|quant\.[qd]cast"),
        (QuantToArithPass(), "its sum and its rescale", r"arith\.(?:ext|add|mul|shr|max|min)\w?i"),
    ]:
        step.apply(ctx, module)
        show(f"--{step.name}: {title}", module, pattern)

    recorded, program = np.load(MODEL.with_suffix(".npz")), quantdialect.Program(module)
    outputs = np.stack([program(x) for x in recorded["inputs"]])
    steps = np.rint(np.abs(outputs - recorded["outputs"]) / OUTPUT_STEP)
    print(f"\nAgainst TensorFlow: {np.count_nonzero(steps)} of {steps.size} outputs differ")
    # TensorFlow sums in floats, so a value next to a tie may land on its other side.
    if steps.max() > 1 or steps.mean() > 0.005:
        sys.exit("That is more than the order of a sum explains.")


if __name__ == "__main__":
    main()
