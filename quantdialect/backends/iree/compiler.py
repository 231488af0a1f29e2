"""Compiling with IREE, without the two liberties that it takes with floats."""

import platform
import re
from types import ModuleType

from quantdialect.support.diagnostics import QuantError, shorten
from quantdialect.support.extras import import_extra

_COMMON_FLAGS = [
    "--iree-input-demote-f64-to-f32=false",
    # Constants are evaluated when the module loads, by kernels that have been made strict.
    "--iree-opt-const-eval=false",
]
_TARGET_FLAGS = {
    "cpu": [
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        "--iree-llvmcpu-target-cpu=host",
        "--iree-llvmcpu-enable-ukernels=all",
        "--iree-opt-data-tiling",
        "--iree-opt-experimental-early-data-tiling",
        "--iree-global-opt-use-im2col-for-convs",
        # The default 64x64 tiles cut rows into pieces that defeat the prefetcher.
        "--iree-llvmcpu-distribution-size=2048",
    ],
    "cuda": ["--iree-hal-target-device=cuda"],
    # The default Vulkan target is a phone without 8-, 16- or 64-bit types.
    "vulkan": ["--iree-hal-target-device=vulkan", "--iree-vulkan-target=ampere"],
}
DEVICES = tuple(_TARGET_FLAGS)

_KERNEL_START = re.compile(r"^ *llvm\.func @\w*dispatch_\d+.*\{\n", re.MULTILINE)
_ELEMENTWISE_KERNEL = re.compile(r"llvm\.func @\w*dispatch_\d+_elementwise(?s:.*?)llvm\.return")
_VECTOR_ACCESS = re.compile(
    r"^ *(?:%\w+ = llvm\.load|llvm\.store %\w+,) (%\w+) .*\bvector<(?!1x)", re.MULTILINE
)
_PREFETCH_BYTES = 2048
_ALIGNMENT_PROMISE = re.compile(r'^ *llvm\.intr\.assume .*"align".*\n', re.MULTILINE)
# The runtime flushes subnormals to zero around each kernel, and restores the caller's mode after.
_KEEP_SUBNORMALS = {
    "x86_64": (
        "%ieee_mode = llvm.mlir.constant(0x1F80 : i32) : i32\n"
        'llvm.inline_asm has_side_effects "ldmxcsr $0", "m" %ieee_mode : (i32) -> ()\n'
    ),
    "aarch64": 'llvm.inline_asm has_side_effects "msr fpcr, xzr", "" : () -> ()\n',
}
_MACHINE_ALIASES = {"amd64": "x86_64", "arm64": "aarch64"}


def import_iree(name: str) -> ModuleType:
    return import_extra(f"iree.{name}", "iree", "the IREE engine")


def compile_for(device: str, text: str) -> bytes:
    """The bytecode of a module. Compiling for a GPU does not need one."""
    flags = [*_COMMON_FLAGS, *_TARGET_FLAGS[device]]
    kernels = _iree_compile(text, [*flags, "--compile-to=executable-targets"]).decode()
    # No flag stops IREE from fusing a multiply and an add, which skips a rounding.
    kernels = kernels.replace(" fastmath<contract>", "")
    if device == "cpu":
        machine = platform.machine().lower()
        prologue = _KEEP_SUBNORMALS.get(_MACHINE_ALIASES.get(machine, machine), "")
        kernels = _KERNEL_START.sub(lambda start: start[0] + prologue, kernels)
        kernels = _ELEMENTWISE_KERNEL.sub(lambda kernel: _prefetching(kernel[0]), kernels)
        # Arguments are NumPy's own buffers, which are not aligned to 64 bytes.
        kernels = _ALIGNMENT_PROMISE.sub("", kernels)
    return _iree_compile(kernels, [*flags, "--compile-from=executable-targets"])


def _prefetching(kernel: str) -> str:
    """The processor's own prefetcher stops at the end of every page."""

    def prefetch(access: re.Match[str]) -> str:
        ahead = f"%ahead{access.start()}"
        return (
            f"{ahead} = llvm.getelementptr {access[1]}[{_PREFETCH_BYTES}] "
            ": (!llvm.ptr) -> !llvm.ptr, i8\n"
            f'"llvm.intr.prefetch"({ahead}) <{{cache = 1 : i32, hint = 3 : i32, rw = 0 : i32}}> '
            f": (!llvm.ptr) -> ()\n{access[0]}"
        )

    return _VECTOR_ACCESS.sub(prefetch, kernel)


def _iree_compile(text: str, flags: list[str]) -> bytes:
    compiler = import_iree("compiler")
    try:
        return compiler.compile_str(text, extra_args=flags)
    except compiler.CompilerToolError as error:
        causes = re.findall(r"error: (.*)|^(iree-compile: .*)", str(error), re.MULTILINE)
        cause = "".join(causes[0]) if causes else "the compiler crashed"
        raise QuantError(f"IREE cannot compile this function: {shorten(cause)}") from None
