"""Fixing the dynamic sizes of a function's inputs."""

from xdsl.dialects import func
from xdsl.dialects.builtin import FunctionType

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.rewriting import retype
from quantdialect.frontends.marks import Shapes, input_names, with_shapes


def fix_shapes(function: func.FuncOp, shapes: Shapes) -> None:
    declared = dict(zip(input_names(function), function.function_type.inputs, strict=True))
    fixed = with_shapes(declared, shapes).values()
    first = function.body.blocks[0].first_op
    assert first is not None
    for argument, type in zip(function.args, fixed, strict=True):
        if (old := argument.type) != type:
            uses = list(argument.uses)
            as_before = Emitter.before(first).as_type(retype(argument, type), old)
            for use in uses:
                use.operation.operands[use.index] = as_before
    function.function_type = FunctionType.from_lists([*fixed], function.function_type.outputs.data)
