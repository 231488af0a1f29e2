"""The IREE engine: a compiled function, called on NumPy's own memory."""

import ctypes
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, cast

import numpy as np
from xdsl.dialects import func

from quantdialect.backends.iree.compiler import DEVICES, compile_for, import_iree
from quantdialect.backends.iree.input import ENTRY, iree_module
from quantdialect.builder.shapes import element_of
from quantdialect.support.diagnostics import QuantError, shorten
from quantdialect.support.elements import Array, DType, dtype_of
from quantdialect.text.writer import print_module


class IreeFunction:
    def __init__(
        self,
        entry: func.FuncOp,
        functions: Mapping[str, func.FuncOp],
        device: str = "cpu",
        threads: int | None = None,
    ):
        if device not in DEVICES:
            raise QuantError(f"unknown device '{device}'; the devices are {', '.join(DEVICES)}")
        self._runtime = runtime = import_iree("runtime")
        self._device, self._shares_memory = _open_device(device, threads), device == "cpu"
        self._result_dtypes = [dtype_of(element_of(type)) for type in entry.function_type.outputs]
        bytecode = compile_for(device, print_module(iree_module(entry, functions)))
        instance = _instance()
        try:
            module = runtime.VmModule.copy_buffer(instance, bytecode)
            hal = runtime.create_hal_module(instance, self._device)
            self._context = runtime.VmContext(instance, [hal, module])
        except (RuntimeError, ValueError) as error:
            raise QuantError(f"IREE cannot load this function: {_first_line(error)}") from None
        self._function = module.lookup_function(ENTRY)

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        try:
            results = self.invoke(self.upload(arrays))
            return [
                self._to_host(results.get_as_object(number, self._runtime.HalBufferView), dtype)
                for number, dtype in enumerate(self._result_dtypes)
            ]
        except (RuntimeError, ValueError, IndexError) as error:
            raise QuantError(f"IREE cannot run this function: {_first_line(error)}") from None

    def upload(self, arrays: Sequence[Array]) -> Any:
        arguments = self._runtime.VmVariantList(len(arrays))
        for array in arrays:
            arguments.push_ref(self._to_device(array))
        return arguments

    def invoke(self, arguments: Any) -> Any:
        """The kernels alone, from IREE's list of buffers to another."""
        results = self._runtime.VmVariantList(len(self._result_dtypes))
        self._context.invoke(self._function, arguments, results)
        return results

    def _to_device(self, array: Array) -> Any:
        runtime, allocator = self._runtime, self._device.allocator
        memory, usage = int(runtime.MemoryType.DEVICE_LOCAL), int(runtime.BufferUsage.DEFAULT)
        data = _bytes_of(array)
        if self._shares_memory:
            memory |= int(runtime.MemoryType.HOST_VISIBLE)
            buffer = allocator.import_host_allocation(data, memory, usage)
        else:
            buffer = allocator.allocate_buffer_copy(memory, usage, self._device, data)
        element = getattr(runtime.HalElementType, _element_name(array.dtype))
        return runtime.HalBufferView(buffer, array.shape, element)

    def _to_host(self, view: Any, dtype: DType) -> Array:
        shape: list[int] = view.shape
        if 0 in shape:
            return np.empty(shape, dtype)
        if self._shares_memory:
            host = view.map().asarray(shape, np.dtype(f"u{dtype.itemsize}"))
        else:
            host = self._runtime.DeviceArray(self._device, view).to_host()
        return cast(Array, host).view(dtype)


def _element_name(dtype: DType) -> str:
    if dtype == np.bool_:
        return "BOOL_8"
    is_native_float = dtype.char in "efd"
    return f"{'FLOAT' if is_native_float else 'INT'}_{dtype.itemsize * 8}"


def _bytes_of(array: Array) -> Any:
    """A writable buffer, which IREE asks for although it only reads, without a copy."""
    if array.size == 0:
        return np.zeros(1, np.uint8)
    flat: Array = np.require(array, requirements=["C", "A"]).reshape(-1).view(np.uint8)
    if flat.flags.writeable:
        return flat
    alias: Any = (ctypes.c_uint8 * flat.size).from_address(flat.ctypes.data)
    alias.owner = flat
    return np.frombuffer(alias, np.uint8)


@cache
def _instance() -> Any:
    return import_iree("runtime").VmInstance()


@cache
def _open_device(device: str, threads: int | None) -> Any:
    """Devices live as long as the process, since results keep their buffers."""
    binding = import_iree("runtime._binding")
    binding.disable_leak_checker()
    driver = device if device != "cpu" else "local-sync" if threads == 1 else "local-task"
    if driver == "local-task":
        binding.parse_flags(f"--task_topology_group_count={threads or 0}")
    try:
        # The cache saves mapping fresh pages for every result.
        return binding.create_hal_driver(driver).create_default_device(allocators=["caching"])
    except (RuntimeError, ValueError):
        raise QuantError(
            f"there is no {device} device on this machine, or no driver for it"
        ) from None


def _first_line(error: Exception) -> str:
    return shorten(str(error).partition("\n")[0], 300)
