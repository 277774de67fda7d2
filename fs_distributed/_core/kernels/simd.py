"""Single machine instructions that Numba does not expose. LLVM emulates them on any other CPU."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LANES = 64


def _popcount(context: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.uint64), emit


def _lowest_bit(context: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.Constant(ir.IntType(1), 0))

    return types.int64(types.uint64), emit


def _load_word(context: Any, text: Any, start: Any) -> Any:
    """The eight bytes at any offset."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(text)(context, builder, args[0]).data
        return builder.load(builder.bitcast(builder.gep(data, [args[1]]), ir.IntType(64).as_pointer()), align=1)

    return types.uint64(text, types.int64), emit


def _match(context: Any, codes: Any, start: Any, code: Any) -> Any:
    """Bit i says whether codes[start + i] == code. `codes` must be contiguous and long enough."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = ir.IntType(codes.dtype.bitwidth)
        vector = ir.VectorType(element, LANES)
        data = context.make_array(codes)(context, builder, args[0]).data
        loaded = builder.load(builder.bitcast(builder.gep(data, [args[1]]), vector.as_pointer()), align=1)
        blank = ir.Constant(vector, ir.Undefined)
        first = builder.insert_element(blank, builder.trunc(args[2], element), ir.IntType(32)(0))
        wanted = builder.shuffle_vector(first, blank, ir.VectorType(ir.IntType(32), LANES)(None))
        return builder.bitcast(builder.icmp_unsigned("==", loaded, wanted), ir.IntType(LANES))

    return types.uint64(codes, types.int64, types.int64), emit


def _transpose_tile(context: Any, source: Any, start: Any, step: Any, target: Any, at: Any, gap: Any) -> Any:
    """Transposes 16 x 16 bytes: lines `step` apart in `source` become lines `gap` apart in `target`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        line = ir.VectorType(ir.IntType(8), 16)

        def pointers(array: Any, value: Any, first: Any, stride: Any) -> list[Any]:
            data = context.make_array(array)(context, builder, value).data
            offsets = [builder.add(first, builder.mul(stride, ir.IntType(64)(i))) for i in range(16)]
            return [builder.bitcast(builder.gep(data, [offset]), line.as_pointer()) for offset in offsets]

        lanes = ir.VectorType(ir.IntType(32), 16)
        halves = [ir.Constant(lanes, [half + i // 2 + 16 * (i % 2) for i in range(16)]) for half in (0, 8)]
        lines = [builder.load(pointer, align=1) for pointer in pointers(source, *args[:3])]
        for _ in range(4):  # Four perfect shuffles of 16 lines are a transpose.
            lines = [builder.shuffle_vector(lines[i], lines[i + 8], h) for i in range(8) for h in halves]
        for value, pointer in zip(lines, pointers(target, *args[3:]), strict=True):
            builder.store(value, pointer, align=1)
        return context.get_dummy_value()

    return types.void(source, types.int64, types.int64, target, types.int64, types.int64), emit


popcount = intrinsic(_popcount)
lowest_bit = intrinsic(_lowest_bit)
load_word = intrinsic(_load_word)
match = intrinsic(_match)
transpose_tile = intrinsic(_transpose_tile)
