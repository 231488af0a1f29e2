"""What a module is compiled for."""

import re
from dataclasses import dataclass
from functools import cache

from quantdialect.backends.iree.tool import iree_compile
from quantdialect.support.diagnostics import QuantError

_COMMON_FLAGS = (
    "--iree-input-demote-f64-to-f32=false",
    # Constants are evaluated when the module loads, by kernels that have been made strict.
    "--iree-opt-const-eval=false",
)
# IREE's named Vulkan targets either lack 8-, 16- and 64-bit types, or sum across subgroups of a
# fixed size, which gives wrong values on a device with another size. The limits are Vulkan's least.
_PORTABLE_VULKAN = """#hal.device.target<"vulkan", [#hal.executable.target<
    "vulkan-spirv", "vulkan-spirv-fb", {iree_codegen.target_info = #iree_gpu.target<
    arch = "portable", features = "spirv:v1.6,cap:Shader", wgp = <
    compute = fp64|fp32|fp16|int64|int32|int16|int8, storage = b64|b32|b16|b8, subgroup = none,
    subgroup_size_choices = [32], max_workgroup_sizes = [128, 128, 64],
    max_thread_count_per_workgroup = 128, max_workgroup_memory_bytes = 16384,
    max_workgroup_counts = [65535, 65535, 65535]>>}>]>"""
_DEVICE_FLAGS = {
    "cpu": (
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        "--iree-llvmcpu-debug-symbols=false",
        "--iree-llvmcpu-enable-ukernels=all",
        "--iree-global-opt-use-im2col-for-convs",
        # The default 64x64 tiles cut rows into pieces that defeat the prefetcher.
        "--iree-llvmcpu-distribution-size=2048",
    ),
    "cuda": ("--iree-hal-target-device=cuda",),
    "vulkan": (f"--iree-hal-target-device={_PORTABLE_VULKAN}", "--iree-spirv-index-bits=64"),
}
DEVICES = tuple(_DEVICE_FLAGS)
# The x87 keeps excess precision, and 32-bit NEON flushes subnormals in any mode.
_FEATURES_FOR_EXACT_FLOATS = {"x86_32": "+sse2", "arm_32": "-neon"}

# The features that change which instructions arithmetic compiles to.
_ARITHMETIC_FEATURES = re.compile(
    r"avx|s?sse|fma|f16c|bmi|amx|gfni|dotprod|i8mm|s[vm]e|.*(fp|bf)16"
)


@dataclass(frozen=True)
class IreeTarget:
    device: str
    flags: tuple[str, ...]
    architecture: str
    """As IREE names it: `x86_64`, `arm_64`, `riscv_64` and so on. For a GPU, the device."""
    cpu: str = ""
    features: frozenset[str] = frozenset()
    """Of a processor, as LLVM names them: `avx2`, `dotprod` and so on."""

    def flags_for(self, has_dynamic_sizes: bool, has_floats: bool) -> list[str]:
        """
        Lists the compiler's flags. IREE has three ways to pack a matmul's operands. The default is
        the fastest, but with dynamic sizes it fails on some convolutions, and the experimental one
        corrupts the heap.
        """
        packing = "--iree-global-opt-data-tiling" if has_dynamic_sizes else "--iree-opt-data-tiling"
        flags = [*self.flags, packing] if self.device == "cpu" else [*self.flags]
        if has_floats and (features := _FEATURES_FOR_EXACT_FLOATS.get(self.architecture)):
            flags.append(f"--iree-llvmcpu-target-cpu-features={features}")
        return flags

    @property
    def identity(self) -> bytes:
        """The bytes that name this target in the cache: all that the code depends on."""
        return repr((self.flags, self.architecture, self.cpu, sorted(self.features))).encode()

    @property
    def requirements(self) -> list[str]:
        """What a processor needs in order to run code for this one."""
        return [self.architecture, *sorted(filter(_ARITHMETIC_FEATURES.match, self.features))]


def check_device(device: str) -> None:
    if device not in DEVICES:
        raise QuantError(f"unknown device '{device}'; the devices are {', '.join(DEVICES)}")


@cache
def find_target(
    device: str = "cpu", triple: str | None = None, cpu: str | None = None
) -> IreeTarget:
    """The host, unless a triple or a processor is named. Compiling for a GPU does not need one."""
    flags = (*_COMMON_FLAGS, *_DEVICE_FLAGS[device])
    if device != "cpu":
        return IreeTarget(device, flags, device)
    flags += (f"--iree-llvmcpu-target-cpu={cpu or ('generic' if triple else 'host')}",)
    if triple:
        flags += (f"--iree-llvmcpu-target-triple={triple}",)
    subject = f"for {' '.join(filter(None, (triple, cpu))) or 'this processor'}"
    described = iree_compile(["-", *flags, "--compile-to=preprocessing"], "module {}", subject)
    found = re.search(
        r'"embedded-elf-(\w+)", \{cpu = "([^"]*)", cpu_features = "([^"]*)"', described
    )
    if found is None:
        raise QuantError(f"IREE cannot compile {subject}: it has no loader for that architecture")
    features = frozenset(name[1:] for name in found[3].split(",") if name.startswith("+"))
    return IreeTarget(device, flags, found[1], found[2], features)
