"""An embedded language for SIMD code: Python operators and loops that emit LLVM instructions.

Only target-independent LLVM operations are used, so one routine serves AVX-512, AVX2, SSE and NEON.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from deltarule.engine.cpu.codegen.target import get_lane_count

Case = TypeVar("Case")
Operand: TypeAlias = "Value | float"
Operator: TypeAlias = Callable[["Value", Operand], "Value"]
INT64, INT32 = ir.IntType(64), ir.IntType(32)


def call_function(
    builder: ir.IRBuilder, name: str, return_type: ir.Type, *arguments: ir.Value
) -> ir.Value:
    """Declare the LLVM function `name` if necessary, and emit a call to it."""
    function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(function, arguments)


def _define_operator(float_opcode: str, integer_opcode: str, reflected: bool = False) -> Operator:
    def apply_operator(self: "Value", other: Operand) -> "Value":
        emitter = self.emitter
        left, right = emitter.promote(other, self) if reflected else emitter.promote(self, other)
        builder = emitter.builder
        if left.type == INT64:
            return Value(emitter, getattr(builder, integer_opcode)(left, right))
        # "contract" allows fused multiply-adds. Other fast-math flags would break NaN propagation.
        return Value(emitter, getattr(builder, float_opcode)(left, right, flags=["contract"]))

    return apply_operator


def _define_operator_pair(float_opcode: str, integer_opcode: str) -> tuple[Operator, Operator]:
    """Return an operator and its reflected form."""
    opcodes = float_opcode, integer_opcode
    return _define_operator(*opcodes), _define_operator(*opcodes, reflected=True)


def _define_comparison(symbol: str) -> Operator:
    def apply_comparison(self: "Value", other: Operand) -> "Value":
        left, right = self.emitter.promote(self, other)
        builder = self.emitter.builder
        compare = builder.icmp_signed if left.type == INT64 else builder.fcmp_ordered
        return Value(self.emitter, compare(symbol, left, right))

    return apply_comparison


class Value:
    """An integer, a float or a vector whose value is known only at run time."""

    def __init__(self, emitter: "Emitter", instruction: ir.Value) -> None:
        self.emitter = emitter
        self.instruction = instruction

    def to_ir(self) -> ir.Value:
        """Return the LLVM value."""
        return self.instruction

    @property
    def dtype(self) -> np.dtype[Any]:
        """The element type of the routine's vectors."""
        return self.emitter.dtype

    __add__, __radd__ = _define_operator_pair("fadd", "add")
    __sub__, __rsub__ = _define_operator_pair("fsub", "sub")
    __mul__, __rmul__ = _define_operator_pair("fmul", "mul")
    __truediv__, __rtruediv__ = _define_operator_pair("fdiv", "")
    __floordiv__ = _define_operator("", "udiv")
    __and__, __or__ = _define_operator("", "and_"), _define_operator("", "or_")
    __lshift__ = _define_operator("", "shl")
    __lt__, __gt__ = _define_comparison("<"), _define_comparison(">")
    equals, not_equals = _define_comparison("=="), _define_comparison("!=")

    def __neg__(self) -> "Value":
        return Value(self.emitter, self.emitter.builder.fneg(self.to_ir()))

    def __pow__(self, exponent: Operand) -> "Value":
        operands = self.emitter.promote(self, exponent)
        power = self.emitter.call_intrinsic("llvm.pow.{suffix}", operands[0].type, *operands)
        return Value(self.emitter, power)

    def __bool__(self) -> bool:
        raise TypeError("A Value is known only at run time. Use where(), when() or switch().")


class Variable(Value):
    """A mutable value that persists across loop iterations. Assign to it with `set` or `+=`."""

    def to_ir(self) -> ir.Value:
        """Emit a load of the current value."""
        return self.emitter.builder.load(self.instruction)

    def set(self, value: Operand) -> None:
        """Emit a store of `value`, converted to the variable's type."""
        converted = self.emitter.convert(value, self.instruction.allocated_type)
        self.emitter.builder.store(converted, self.instruction)

    def __iadd__(self, other: Operand) -> Self:
        self.set(self + other)
        return self


class Emitter:
    """Emits the instructions of one routine, whose vectors have `lane_count` lanes of `dtype`.

    Element-wise operations have NumPy's names, and control flow has the names of statements.
    """

    def __init__(self, builder: ir.IRBuilder, dtype: np.dtype[Any]) -> None:
        self.builder = builder
        self.dtype = dtype
        self.lane_count = get_lane_count(dtype)
        self.scalar_type = ir.FloatType() if dtype == np.float32 else ir.DoubleType()
        self.vector_type = ir.VectorType(self.scalar_type, self.lane_count)
        self.integer_vector_type = ir.VectorType(ir.IntType(8 * dtype.itemsize), self.lane_count)

    # Types and variables

    def convert(self, value: Operand, target_type: ir.Type) -> ir.Value:
        """Convert `value` to `target_type`. A scalar is broadcast to a vector."""
        is_vector = target_type == self.vector_type
        if not isinstance(value, Value):
            return ir.Constant(target_type, [value] * self.lane_count if is_vector else value)
        source = value.to_ir()
        if source.type == target_type:
            return source
        if is_vector:
            scalar, undefined = self.convert(value, self.scalar_type), target_type(ir.Undefined)
            vector = Value(self, self.builder.insert_element(undefined, scalar, INT32(0)))
            return self.shuffle_lanes(vector, vector, [0] * self.lane_count).to_ir()
        if source.type == INT64:
            return self.builder.sitofp(source, target_type)
        resize = self.builder.fpext if target_type == ir.DoubleType() else self.builder.fptrunc
        return resize(source, target_type)

    def promote(self, *operands: Operand) -> list[ir.Value]:
        """Convert `operands` to the widest of their types."""
        promotion_order = [INT64, ir.FloatType(), ir.DoubleType(), self.vector_type]
        types = [operand.to_ir().type for operand in operands if isinstance(operand, Value)]
        widest_type = max(types, key=promotion_order.index, default=self.vector_type)
        return [self.convert(operand, widest_type) for operand in operands]

    def broadcast(self, value: Operand) -> Value:
        """Return a vector with `value` in every lane. A vector is returned unchanged."""
        return Value(self, self.convert(value, self.vector_type))

    def create_variable(self, initial_value: Value | int) -> Variable:
        """Return a new variable with the type and value of `initial_value`."""
        value = initial_value.to_ir() if isinstance(initial_value, Value) else INT64(initial_value)
        return Variable(self, cgutils.alloca_once_value(self.builder, value))

    def create_accumulator(self) -> Variable:
        """Return a new vector variable that is zero in every lane."""
        return self.create_variable(self.broadcast(0.0))

    def create_accumulators(self, count: int) -> list[Variable]:
        """Return `count` new accumulators."""
        return [self.create_accumulator() for _ in range(count)]

    # Control flow. Python runs the body of a `for` once for each copy of it that is emitted.

    def range(self, stop: Value, step: int = 1) -> Iterator[Value]:
        """Emit a loop over 0, `step`, 2·`step`, ... up to but excluding `stop`."""
        index, limit = self.create_variable(0), Value(self, stop.to_ir())
        with self._loop_while(lambda: index < limit):
            yield Value(self, index.to_ir())
            index += step

    def iterate_set_bits(self, bits: Value) -> Iterator[Value]:
        """Emit a loop over the indices of the set bits of an integer, in ascending order."""
        remaining_bits = self.create_variable(bits)
        with self._loop_while(lambda: remaining_bits.not_equals(0)):
            yield self.count_trailing_zeros(remaining_bits)
            remaining_bits.set(remaining_bits & (remaining_bits - 1))

    def when(self, condition: Value) -> Any:
        """Return a context manager whose body is executed only if `condition` is true."""
        return self.builder.if_then(condition.to_ir())

    def switch(self, case_index: Value, cases: Iterable[Case]) -> Iterator[Case]:
        """Emit the loop body once for each case. Only the one at `case_index`, if any, executes."""
        exit_block = self.builder.append_basic_block()
        switch = self.builder.switch(case_index.to_ir(), exit_block)
        for index, case in enumerate(cases):
            case_block = self.builder.append_basic_block()
            switch.add_case(INT64(index), case_block)
            self.builder.position_at_end(case_block)
            yield case
            self.builder.branch(exit_block)
        self.builder.position_at_end(exit_block)

    def make_opaque(self, integer: Value) -> Value:
        """Pass `integer` through an optimization barrier, so that LLVM keeps it in a register."""
        function_type, arguments = ir.FunctionType(INT64, [INT64]), [integer.to_ir()]
        result = self.builder.asm(function_type, "", "=r,0", arguments, side_effect=False)
        return Value(self, result)

    @contextlib.contextmanager
    def _loop_while(self, condition: Callable[[], Value]) -> Iterator[None]:
        builder = self.builder
        body_block, exit_block = builder.append_basic_block(), builder.append_basic_block()
        builder.cbranch(condition().to_ir(), body_block, exit_block)
        builder.position_at_end(body_block)
        yield
        back_edge = builder.cbranch(condition().to_ir(), body_block, exit_block)
        back_edge.set_metadata("llvm.loop", self._create_no_unroll_metadata())
        builder.position_at_end(exit_block)

    def _create_no_unroll_metadata(self) -> ir.MDValue:
        """Disable unrolling, which only slows loops that are short or already unrolled."""
        module = self.builder.module
        hint = module.add_metadata(["llvm.loop.unroll.disable"])
        metadata = ir.MDValue(module, [], name=str(len(module.metadata)))
        metadata.operands = (metadata, hint)  # LLVM identifies loop metadata by a self-reference.
        return metadata

    # Element-wise operations

    def where(self, condition: Value, if_true: Operand, if_false: Operand) -> Value:
        """Select `if_true` where `condition` is true, and `if_false` elsewhere."""
        mask = condition.to_ir()
        if isinstance(mask.type, ir.VectorType):
            if_true = self.broadcast(if_true)
        return Value(self, self.builder.select(mask, *self.promote(if_true, if_false)))

    def maximum(self, x: Value, lower_bound: Operand) -> Value:
        """Return the larger of `x` and `lower_bound`, or NaN where `x` is NaN."""
        return self.where(x < lower_bound, lower_bound, x)

    def minimum(self, x: Value, upper_bound: Operand) -> Value:
        """Return the smaller of `x` and `upper_bound`, or NaN where `x` is NaN."""
        return self.where(x > upper_bound, upper_bound, x)

    def sqrt(self, x: Value) -> Value:
        """Return √x."""
        return Value(self, self.call_intrinsic("llvm.sqrt.{suffix}", x.to_ir().type, x.to_ir()))

    def clamp_to_index(self, x: Value, count: Value) -> Value:
        """Truncate the float `x` to an integer in [0, `count` − 1]. NaN maps to 0."""
        clamped = self.where(x > 0, self.minimum(x, count - 1), 0.0)
        return self.minimum(Value(self, self.builder.fptosi(clamped.to_ir(), INT64)), count - 1)

    def make_low_bit_mask(self, bit_count: Value) -> Value:
        """Return an integer whose lowest `bit_count` bits are set, for `bit_count` in [1, 64]."""
        return Value(self, self.builder.lshr(INT64(-1), (64 - bit_count).to_ir()))

    def count_trailing_zeros(self, bits: Value) -> Value:
        """Return the index of the lowest set bit of an integer."""
        return Value(self, self.builder.cttz(bits.to_ir(), cgutils.false_bit))

    def transform_bits(self, x: Value, *operations: tuple[str, int]) -> Value:
        """Apply integer operations, such as ("shl", 23), to the bit pattern in each lane."""
        bits = self.builder.bitcast(x.to_ir(), self.integer_vector_type)
        for opcode, constant in operations:
            operand = self.integer_vector_type([constant] * self.lane_count)
            bits = getattr(self.builder, opcode)(bits, operand)
        return Value(self, self.builder.bitcast(bits, self.vector_type))

    def hash_to_uniform(self, counter: Value) -> Value:
        """Return uniform values in [0, 1). Lane i hashes the low 32 bits of `counter` + i."""
        builder, lane_count = self.builder, self.lane_count
        word_vector = ir.VectorType(INT32, lane_count)
        low_word = builder.trunc(counter.to_ir(), INT32)
        bits = builder.insert_element(word_vector(ir.Undefined), low_word, INT32(0))
        bits = builder.shuffle_vector(bits, bits, word_vector([0] * lane_count))
        bits = builder.add(bits, word_vector(list(range(lane_count))))
        for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):  # MurmurHash3's finalizer
            bits = builder.xor(bits, builder.lshr(bits, word_vector([shift] * lane_count)))
            bits = builder.mul(bits, word_vector([factor] * lane_count))
        high_bits = builder.lshr(bits, word_vector([8] * lane_count))
        return Value(self, builder.sitofp(high_bits, self.vector_type)) * 2.0**-24

    def call_intrinsic(self, name: str, return_type: ir.Type, *arguments: ir.Value) -> ir.Value:
        """Call an LLVM intrinsic.

        "{suffix}" in `name` becomes the type suffix: that of a double if `return_type` is one, and
        otherwise that of a vector.
        """
        vector_suffix = f"v{self.lane_count}f{8 * self.dtype.itemsize}"
        suffix = "f64" if return_type == ir.DoubleType() else vector_suffix
        return call_function(self.builder, name.format(suffix=suffix), return_type, *arguments)

    # Cross-lane operations

    @property
    def lane_indices(self) -> Value:
        """The vector 0, 1, ..., `lane_count` − 1."""
        return Value(self, self.vector_type(list(range(self.lane_count))))

    def shuffle_lanes(self, first: Value, second: Value, indices: Sequence[int]) -> Value:
        """Return a vector whose lane i is lane `indices[i]` of `first` followed by `second`."""
        mask = ir.VectorType(INT32, self.lane_count)(list(indices))
        return Value(self, self.builder.shuffle_vector(first.to_ir(), second.to_ir(), mask))

    def reduce_lanes(self, x: Value, combine: Callable[[Value, Value], Value]) -> Value:
        """Reduce the lanes of `x` with `combine` in a fixed order, and broadcast the result."""
        for bit in range(self.lane_count.bit_length() - 1):
            partners = [lane ^ (1 << bit) for lane in range(self.lane_count)]
            x = combine(x, self.shuffle_lanes(x, x, partners))
        return x

    def make_nonzero_mask(self, x: Value) -> Value:
        """Return an integer whose bit i is set if lane i of `x` is nonzero."""
        is_nonzero = self.builder.fcmp_unordered("!=", x.to_ir(), self.broadcast(0.0).to_ir())
        bits = self.builder.bitcast(is_nonzero, ir.IntType(self.lane_count))
        return Value(self, self.builder.zext(bits, INT64))

    def extract_first_lane(self, x: Value) -> Value:
        """Return lane 0 of `x` as a scalar."""
        return Value(self, self.builder.extract_element(x.to_ir(), INT32(0)))

    def sum_lanes(self, x: Value) -> Value:
        """Return the sum of the lanes of `x` as a scalar."""
        return self.extract_first_lane(self.reduce_lanes(x, Value.__add__))

    def sum_each_vector(self, vectors: Sequence[Value]) -> Value:
        """Return a vector whose lane i is the sum of `vectors[i]`. Any remaining lanes are 0."""
        for _, upper, lower in self._iterate_transpose_stages():
            pairs = zip(vectors[::2], [*vectors[1::2], self.broadcast(0.0)], strict=False)
            vectors = [
                self.shuffle_lanes(*pair, upper) + self.shuffle_lanes(*pair, lower)
                for pair in pairs
            ]
        return vectors[0]

    def transpose_vectors(self, rows: Sequence[Value]) -> Sequence[Value]:
        """Transpose the square matrix formed by `lane_count` vectors."""
        for size, upper, lower in self._iterate_transpose_stages():
            rows = [
                self.shuffle_lanes(rows[i & ~size], rows[i | size], lower if i & size else upper)
                for i in range(self.lane_count)
            ]
        return rows

    def _iterate_transpose_stages(self) -> Iterator[tuple[int, list[int], list[int]]]:
        """Yield (size, upper row's shuffle indices, lower row's) for size = 1, 2, 4, ...

        Each stage swaps the off-diagonal size × size blocks of every 2·size × 2·size submatrix.
        """
        lane_count = self.lane_count
        for size in (1 << bit for bit in range(lane_count.bit_length() - 1)):
            upper = [lane_count + i - size if i & size else i for i in range(lane_count)]
            yield size, upper, [index + size for index in upper]
