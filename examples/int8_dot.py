"""An int8 matrix product, tensorized with this CPU's dot-product instructions, beside a plain schedule.

C[i, j] = sum(A[i, k] * B[j, k]), for uint8 activations A and int8 weights B. One instruction multiplies a few
neighbouring k of one row of A with the same k of many rows of B, so the weights are packed in that order beforehand.
"""

import numpy as np

import tvmlite
from tvmlite import te, tir

M = N = K = 512


def host_instruction():
    """Return the LLVM name, the int32 lanes and the operand types of the best instruction here, if there is one."""
    features = tvmlite.target.Target("llvm").features
    if "avx512vnni" in features:
        return "llvm.x86.avx512.vpdpbusd.512", 16, ("uint8", "int8")
    if "avxvnni" in features:
        return "llvm.x86.avx512.vpdpbusd.256", 8, ("uint8", "int8")
    # AVX2's instruction for bytes saturates. The one for 16-bit words is exact.
    if "avx2" in features:
        return "llvm.x86.avx2.pmadd.wd", 8, ("int16", "int16")
    return None


def dot_intrinsic(name, lanes, operand_types):
    """Declare c[j] += sum(a[k] * b[j, k]), where the k of one lane fill 32 bits."""
    group = 4 // np.dtype(operand_types[0]).itemsize
    a, b = te.placeholder((group,), operand_types[0], "a"), te.placeholder((lanes, group), "int8", "b")
    k = te.reduce_axis((0, group), "k")
    c = te.compute((lanes,), lambda j: te.sum(a[k].astype("int32") * b[j, k].astype("int32"), axis=k), "c")
    total_type, count = f"int32x{lanes}", lanes * group

    def emit(ins, outs):
        word = tir.reinterpret("int32", ins[0].vload([0], f"{a.dtype}x{group}"))
        repeated = tir.reinterpret(f"{a.dtype}x{count}", word.astype(total_type))
        weights = ins[1].vload([0, 0], f"int8x{count}").astype(f"{operand_types[1]}x{count}")

        def added_to(total):
            no_overload = tir.const(0, "uint32")
            if "vpdpbusd" in name:
                return tir.call_llvm_pure_intrin(total_type, name, no_overload, total, repeated, weights)
            return total + tir.call_llvm_pure_intrin(total_type, name, no_overload, repeated, weights)

        zero, so_far = tir.const(0, total_type), outs[0].vload([0], total_type)
        return tuple(outs[0].vstore([0], value) for value in (added_to(zero), zero, added_to(so_far)))

    binds = {tensor: tir.decl_buffer(tensor.shape, tensor.dtype, offset_factor=1) for tensor in (a, b, c)}
    return te.decl_tensor_intrin(c.op, emit, binds=binds), group


def build_plain():
    A, B = te.placeholder((M, K), "uint8", "A"), te.placeholder((N, K), "int8", "B")
    k = te.reduce_axis((0, K), "k")
    C = te.compute((M, N), lambda i, j: te.sum(A[i, k].astype("int32") * B[j, k].astype("int32"), axis=k), "C")
    return tvmlite.build(te.create_schedule(C.op), [A, B, C])


def build_tensorized(name, lanes, operand_types):
    """Return the kernel, and the function that packs its weights."""
    intrinsic, group = dot_intrinsic(name, lanes, operand_types)
    A, B = te.placeholder((M, K), "uint8", "A"), te.placeholder((N // lanes, K // group, lanes, group), "int8", "B")
    wide = A if operand_types[0] == "uint8" else te.compute(A.shape, lambda i, k: A[i, k].astype("int16"), "wide")
    ko, ki = te.reduce_axis((0, K // group), "ko"), te.reduce_axis((0, group), "ki")

    def element(i, j):
        product = wide[i, ko * group + ki].astype("int32") * B[j // lanes, ko, j % lanes, ki].astype("int32")
        return te.sum(product, axis=[ko, ki])

    C = te.compute((M, N), element, "C")
    s = te.create_schedule(C.op)
    # A tile of sums stays in registers while k runs.
    tile = s.cache_write(C, "local")
    io, jo, ii, ji = s[C].tile(*C.op.axis, 4, lanes * lanes // 4)
    s[C].reorder(jo, io, ii, ji)
    s[C].unroll(ii)
    vector, lane = s[C].split(ji, lanes)
    s[C].unroll(vector)
    s[C].vectorize(lane)
    s[tile].compute_at(s[C], io)
    row, column = s[tile].op.axis
    vector, lane = s[tile].split(column, lanes)
    s[tile].reorder(ko, row, vector, lane, ki)
    s[tile].unroll(row)
    s[tile].unroll(vector)
    s[tile].tensorize(lane, intrinsic)
    return tvmlite.build(s, [A, B, C]), lambda b: b.reshape(N // lanes, lanes, K // group, group).swapaxes(1, 2)


def report(title, kernel, a, b, expected):
    arguments = [tvmlite.nd.array(array) for array in (a, b, np.zeros_like(expected))]
    seconds = kernel.time_evaluator(kernel.entry_name, tvmlite.cpu(), number=3, repeat=5)(*arguments).min
    np.testing.assert_array_equal(arguments[-1].numpy(), expected)
    print(f"{title:32} {seconds * 1e3:7.3f} ms {2 * M * N * K / seconds / 1e9:7.1f} GOP/s")


def main():
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 256, (M, K), "uint8"), rng.integers(-128, 128, (N, K), "int8")
    expected = (a.astype("float64") @ b.T.astype("float64")).astype("int32")
    report("plain schedule", build_plain(), a, b, expected)
    instruction = host_instruction()
    if instruction is None:
        print("This CPU has neither VNNI nor AVX2.")
        return
    kernel, pack = build_tensorized(*instruction)
    report(instruction[0], kernel, a, pack(b), expected)


if __name__ == "__main__":
    main()
