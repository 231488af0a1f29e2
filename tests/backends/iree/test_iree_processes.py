"""A compiled module on its way to another process: through a fork, or as a file."""

import subprocess
import sys

import numpy as np
import pytest

import quantdialect
from quantdialect import Program, QuantError

from support import ENVIRONMENT, Function, assert_same

pytest.importorskip("iree.compiler")

WEIGHTS = np.random.default_rng(0).integers(-99, 99, 1024, np.int32)
FORKING = """
import os, signal, sys
import numpy as np, quantdialect

x = np.ones(1024, np.int32)
programs = [quantdialect.Program(sys.argv[1], threads=threads) for threads in (1, 2)]
expected = [program(x) for program in programs]
for generation in range(2):
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
        break
    signal.alarm(100)
    programs.append(quantdialect.Program(sys.argv[1]))
    assert all((program(x) == expected[0]).all() for program in programs)
assert (programs[1](x) == expected[0]).all()
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    function, path = Function(), tmp_path_factory.mktemp("saved") / "m.vmfb"
    x, w = function.argument(WEIGHTS), function.constant(WEIGHTS)
    function.expect(function.op(f"arith.muli {x.name}, {w.name} : {x.type}", x.type))
    quantdialect.compile_model(quantdialect.parse(str(function)), path)
    return path


def test_forked_processes_run_old_and_new_programs_and_end(saved):
    subprocess.run([sys.executable, "-c", FORKING, saved], env=ENVIRONMENT, check=True)


def test_a_flipped_bit_is_refused_unless_it_means_nothing(saved, tmp_path):
    data, path, messages = saved.read_bytes(), tmp_path / "m.vmfb", []
    places = [*range(80), *range(80, len(data), 37), *range(len(data) - 400, len(data))]
    for place in places:
        damaged = bytearray(data)
        damaged[place] ^= 1 << place % 8
        path.write_bytes(damaged)
        try:
            assert_same(Program(path, threads=1)(WEIGHTS), WEIGHTS**2)
        except QuantError as error:
            messages.append(error.message)
    assert len(messages) > len(places) // 2
    assert all("cannot load this module" in message for message in messages)
