"""Several threads read, lower and run their own modules at once."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from xdsl.ir import Operation

import quantdialect


@pytest.mark.slow
def test_threads_leave_each_other_and_the_process_alone():
    text = """!t = tensor<2x2xf32>
    func.func @main(%a: !t, %c: tensor<4xi8>) -> (!t, tensor<1xi32>) {
      %m = linalg.matmul ins(%a, %a : !t, !t) outs(%a : !t) -> !t
      %p = quant.pack %c {num_bits = 8} : tensor<4xi8> to tensor<1xi32>
      return %m, %p : !t, tensor<1xi32>
    }"""

    def work(_):
        program = quantdialect.Program(quantdialect.parse(text))
        product, word = program(np.ones((2, 2), np.float32), np.int8([1, 2, 3, 4]))
        return product.tolist(), word.item()

    before = sys.getrecursionlimit(), Operation.__post_init__
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(work, range(100)))
    finally:
        sys.setswitchinterval(interval)
    assert results == [([[3, 3], [3, 3]], 0x01020304)] * 100
    assert (sys.getrecursionlimit(), Operation.__post_init__) == before
