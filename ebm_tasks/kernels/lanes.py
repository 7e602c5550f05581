"""Vector registers by hand, for the loops that the compiler leaves well short of the hardware."""

from typing import Any

from llvmlite import binding, ir
from numba import extending
from numba.core import cgutils

BLOCK = 64
"""Walkers, or shots, that the kernels work on at a time."""
LANES = 16 if binding.get_host_cpu_features().get("avx512f") else 8

intrinsic: Any = extending.intrinsic
"""Untyped, because numba's annotations count an argument that callers do not pass."""


class Emitter:
    """Writes the instructions of an intrinsic whose leading arguments are arrays."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.context, self.builder = context, builder
        self.kinds, self.arguments = signature.args, arguments

    def _array(self, which: int) -> Any:
        make = self.context.make_array(self.kinds[which])
        return make(self.context, self.builder, self.arguments[which])

    def size(self, which: int, axis: int) -> Any:
        return self.builder.extract_value(self._array(which).shape, axis)

    def at(self, which: int, *indices: Any, vector: Any = None) -> Any:
        pointer = cgutils.get_item_pointer(
            self.context, self.builder, self.kinds[which], self._array(which), indices
        )
        return self.builder.bitcast(pointer, vector.as_pointer()) if vector else pointer

    def load(self, vector: Any, which: int, *indices: Any) -> Any:
        return self.builder.load(self.at(which, *indices, vector=vector), align=1)

    def store(self, value: Any, which: int, *indices: Any) -> None:
        self.builder.store(value, self.at(which, *indices, vector=value.type), align=1)

    def following(self, index: Any, count: int) -> list[Any]:
        return [self.builder.add(index, index.type(step)) for step in range(count)]

    def spread(self, number: Any, vector: Any) -> Any:
        first = self.builder.insert_element(vector(None), number, ir.IntType(32)(0))
        zeros = ir.VectorType(ir.IntType(32), vector.count)(None)
        return self.builder.shuffle_vector(first, first, zeros)

    def times_plus(self, left: Any, right: Any, addend: Any) -> Any:
        """With one rounding, where the processor can."""
        product = self.builder.fmul(left, right, flags=("contract",))
        return self.builder.fadd(product, addend, flags=("contract",))

    def add_product(self, total: Any, left: Any, right: Any) -> None:
        self.builder.store(self.times_plus(left, right, self.builder.load(total)), total)
