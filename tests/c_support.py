"""Compiling models to C, and running that here, and on RV32IMAC and Cortex-M in qemu."""

import io
import re
import runpy
import subprocess

import numpy as np

import quantdialect

from support import ENVIRONMENT, ROOT, assert_same, outside

BOARDS = runpy.run_path(str(ROOT / "benchmarks/boards.py"))

STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
RV32 = ["riscv64-unknown-elf-gcc", "--specs=picolibc.specs", "-march=rv32imac", "-mabi=ilp32"]
TARGETS = {
    "sanitized": (["gcc", *STRICT, *SANITIZERS], []),
    "sanitized tiles": (["gcc", *STRICT, *SANITIZERS, "-DQUANT_USE_TILES=1"], []),
    # GNU C, in which GCC fuses a multiply and an add wherever it is allowed to.
    "native": (["gcc", *STRICT[1:], "-O3", "-march=native"], []),
    "rv32": (
        [*RV32, *STRICT, "-O2", "-nostartfiles", "-Wl,--no-relax", "-Tbare.ld"],
        ["qemu-riscv32"],
    ),
}

_DRIVER = """
#include <string.h>
#ifdef __riscv
static long system_call(long number, long first, void *second, long third) {
  register long a7 __asm__("a7") = number, a0 __asm__("a0") = first, a2 __asm__("a2") = third;
  register void *a1 __asm__("a1") = second;
  __asm__ volatile("ecall" : "+r"(a0) : "r"(a1), "r"(a2), "r"(a7) : "memory");
  return a0;
}
#define read(...) system_call(63, __VA_ARGS__)
#define write(...) system_call(64, __VA_ARGS__)
int main(void);
void _start(void) { system_call(93, main(), 0, 0); }
#else
#include <unistd.h>
#endif
#define ALIGNED __attribute__((aligned(8)))
#define MOVE(how, file, array, count) \\
  for (long done = 0, step; done < (long)((count) * sizeof *(array)); done += step) \\
    if ((step = how(file, (char *)(array) + done, (count) * sizeof *(array) - done)) <= 0) return 1;
"""
_LINKER_SCRIPT = """
ENTRY(_start)
SECTIONS {
  . = 0x10000;
  .text : { *(.text* .rodata* .srodata*) }
  . = ALIGN(4096);
  .data : { *(.data* .sdata* .sbss* .bss*) }
}
"""
_DTYPES = {"float": "float32", "double": "float64"}


def _run_as_process(target, sources, data):
    (compiler, emulator), folder = TARGETS[target], sources[0].parent
    for tool in emulator:
        outside(tool, "--version")
    (folder / "bare.ld").write_text(_LINKER_SCRIPT)
    outside(compiler[0], f"-L{folder}", *compiler[1:], *sources, "-o", folder / target, "-lm")
    environment = {"ASAN_OPTIONS": "detect_leaks=0", "PATH": ENVIRONMENT["PATH"]}
    done = subprocess.run(
        [*emulator, folder / target], input=data, capture_output=True, env=environment, check=False
    )
    assert done.returncode == 0, done.stderr.decode()[:2000]
    return done.stdout


def _run_on_board(target, sources, data):
    """The target is a core, a compiler and its flags, as in `cortex-m55 clang -O2`."""
    cpu, *compiler = target.split()
    for tool in (compiler[0], BOARDS["GCC"], BOARDS["QEMU"]):
        outside(tool, "--version")
    return BOARDS["run_on_board"](cpu, [*compiler, *STRICT], sources[0], sources[1:], data)


class Build:
    """Any number of models in one program, so that it is linked and started once."""

    def __init__(self, folder):
        self.folder, self.models = folder, {}
        self.definitions = ""
        """The C of the functions that the models call."""

    def add(self, source, calls, **settings):
        """`calls` has the arguments of each call. To a model with state, they are one stream."""
        name = f"net{len(self.models)}"
        self.models[name] = calls
        return quantdialect.compile_model(source, self.folder / f"{name}.c", **settings)

    def parameters(self, name):
        """The C type, name and shape of each array, as the header gives them."""
        header = (self.folder / f"{name}.h").read_text()
        declared = re.search(rf"{name}_run\(.*", header)[0]
        in_arena = re.findall(rf"{name.upper()}_((?:IN|OUT)PUT\d*)_TYPE (\w+)", header)
        arrays = re.findall(r"(\w+) \*((?:in|out)put\d*)", declared)
        for type, array in arrays or [(type, array.lower()) for array, type in in_arena]:
            shape = re.search(rf"{name.upper()}_{array.upper()}_SHAPE {{(.*)}}", header)
            yield type, array, tuple(map(int, shape[1].split(","))) if shape else ()

    def _caller(self, name):
        macro, arrays = name.upper(), list(self.parameters(name))
        header = (self.folder / f"{name}.h").read_text()
        given = re.search(r"_ARENA_ALIGNMENT (\d+)", header)
        # As badly aligned as the header allows. It ends where the sanitizer's red zone starts.
        step = int(given[1]) if given else 1
        shift = step * (1 + 2 * list(self.models).index(name)) % 8
        lines = [f"static unsigned char memory[{macro}_ARENA_BYTES + {shift}] ALIGNED;"]
        lines += [f"unsigned char *const arena = memory + {shift};"]
        for type, a, shape in arrays:
            place = (
                f"{type} *const {a} = ({type} *)(arena + {macro}_{a.upper()}_OFFSET); (void){a};"
            )
            lines += [place if given else f"static {type} {a}[{max(np.prod(shape), 1):.0f}];"]
        lines += ["memset(memory, 0xA5, sizeof memory);"]
        moves = {a: f"{a}, {macro}_{a.upper()}_SIZE" for _, a, shape in arrays if 0 not in shape}
        lines += [f"MOVE(read, 0, {moves[a]})" for a in moves if a.startswith("in")]
        has_state = "_STATE_BYTES" in header
        if has_state:
            lines += [f"static unsigned char state[{macro}_STATE_BYTES + 1];"]
            lines += [f"if (!i) memset(state, 0xA5, sizeof state), {name}_reset(state + 1);"]
        areas = [*["state + 1"] * has_state, "arena"]
        arguments = ", ".join([*(array[1] for array in arrays if not given), *areas])
        lines += [f"int status = {name}_run({arguments});", "MOVE(write, 1, &status, 1)"]
        lines += ["if (status) continue;"]
        lines += [f"MOVE(write, 1, {moves[a]})" for a in moves if a.startswith("out")]
        return "\n".join([f"for (int i = 0; i < {len(self.models[name])}; i++) {{", *lines, "}"])

    def run(self, target="sanitized"):
        """For each model, for each call, its results, or what the header says of its status."""
        includes = [f'#include "{name}.h"' for name in self.models]
        callers = map(self._caller, self.models)
        main = [*includes, self.definitions, _DRIVER, "int main(void) {", *callers, "}"]
        (self.folder / "main.c").write_text("\n".join(main) + "\n")
        sources = [self.folder / f"{name}.c" for name in ("main", *self.models)]
        arrays = [array for calls in self.models.values() for call in calls for array in call]
        data = b"".join(np.asarray(array).tobytes() for array in arrays)
        execute = _run_on_board if target.startswith("cortex") else _run_as_process
        stream = io.BytesIO(execute(target, sources, data))

        def read(type, shape):
            dtype = np.dtype(_DTYPES.get(type, type.removesuffix("_t")))
            data = stream.read(int(np.prod(shape)) * dtype.itemsize)
            return np.frombuffer(data, dtype).reshape(shape)

        def outcome(name):
            if status := read("int32_t", ()):
                header = (self.folder / f"{name}.h").read_text()
                return re.search(rf"(?m)^ \*   {status}: (.*)", header)[1]
            return [read(type, shape) for type, a, shape in self.parameters(name) if "out" in a]

        return [[outcome(name) for _ in calls] for name, calls in self.models.items()]


def assert_same_values(actual, expected, context=""):
    """C gives a narrow float as its bits, and a signless integer as signed."""
    expected = np.asarray(expected)
    assert actual.itemsize == expected.itemsize, context
    with np.errstate(invalid="ignore"):
        assert_same(actual.view(expected.dtype), expected, context)


def check_in_c(function, folder, *targets):
    """Compares the results of a `support.Function` with those that it expects."""
    build = Build(folder)
    footprint = build.add(quantdialect.parse(str(function)), [function.inputs])
    for target in targets or ["sanitized"]:
        ((results,),) = build.run(target)
        for value, actual, expected in zip(
            function.results, results, function.expected, strict=True
        ):
            assert_same_values(actual, expected, function.lines[int(value.name[2:])][:400])
    return footprint
