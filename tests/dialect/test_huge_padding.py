"""A pool whose padding no memory could hold is an error at the op."""

import numpy as np
import pytest

import quantdialect

CODE = "!quant.uniform<i8:f32, 0.5>"


@pytest.mark.parametrize(
    ("op", "amount", "cause"),
    [
        ("max_pool", 2**63 - 1, "past the limit of 2147483648"),
        ("max_pool", -(2**63), "past the limit of 2147483648"),
        ("max_pool", 2**31, "cannot run"),
        ("average_pool", 2**63 - 1, "past the limit of 2147483648"),
        ("average_pool", 2**31, "lies wholly in the padding"),
    ],
)
def test_it_is_refused_with_its_position(op, amount, cause):
    given, pooled = f"tensor<1x4x4x1x{CODE}>", f"tensor<1x?x?x1x{CODE}>"
    window = f"window = array<i64: 2, 2>, padding = array<i64: {', '.join([str(amount)] * 4)}>"
    text = f"""func.func @main(%x: {given}) -> {pooled} {{
      %y = qnn.{op} %x {{layout = "NHWC", {window}}} : ({given}) -> {pooled}
      return %y : {pooled}
    }}"""
    with pytest.raises(quantdialect.QuantError, match=f":2:12: .*{cause}"):
        quantdialect.Program(quantdialect.parse(text))(np.zeros((1, 4, 4, 1), np.int8))
