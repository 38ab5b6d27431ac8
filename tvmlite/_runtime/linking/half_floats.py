"""The float16 conversions that LLVM calls where a CPU has no instruction for them. Old systems lack them."""

SYMBOLS = ("__extendhfsf2", "__truncsfhf2", "__truncdfhf2")

LLVM_TEXT = """
define float @__extendhfsf2(half %x) {
  %short = bitcast half %x to i16
  %bits = sext i16 %short to i32
  %sign = and i32 %bits, u0x80000000
  %magnitude = and i32 %bits, u0x7FFF
  %aligned = shl i32 %magnitude, 13
  %normal = add i32 %aligned, u0x38000000  ; The exponent's bias grows by 112.
  %special = or i32 %aligned, u0x7F800000
  %units = uitofp i32 %magnitude to float
  %scaled = fmul float %units, 0x3E70000000000000  ; 2^-24
  %subnormal = bitcast float %scaled to i32
  %is_subnormal = icmp ult i32 %magnitude, u0x0400
  %is_special = icmp uge i32 %magnitude, u0x7C00
  %finite = select i1 %is_subnormal, i32 %subnormal, i32 %normal
  %unsigned = select i1 %is_special, i32 %special, i32 %finite
  %signed = or i32 %unsigned, %sign
  %result = bitcast i32 %signed to float
  ret float %result
}

define half @__truncsfhf2(float %x) {
  %exact = fpext float %x to double
  %result = call half @__truncdfhf2(double %exact)
  ret half %result
}

define half @__truncdfhf2(double %x) {
  %bits = bitcast double %x to i64
  %top = lshr i64 %bits, 48
  %sign = and i64 %top, u0x8000
  %magnitude = and i64 %bits, u0x7FFFFFFFFFFFFFFF
  %size = bitcast i64 %magnitude to double
  ; Drop 42 bits, with ties to even, and lower the exponent's bias by 1008.
  %kept = lshr i64 %magnitude, 42
  %odd = and i64 %kept, 1
  %nudged = add i64 %magnitude, u0x1FFFFFFFFFF
  %carried = add i64 %nudged, %odd
  %rounded = lshr i64 %carried, 42
  %normal = sub i64 %rounded, u0xFC000
  ; Beside 2^28 a double counts in steps of 2^-24, as a subnormal half does, so the addition rounds for us.
  %shifted = fadd double %size, 0x41B0000000000000
  %subnormal = bitcast double %shifted to i64
  %is_subnormal = fcmp olt double %size, 0x3F10000000000000  ; 2^-14
  %overflows = fcmp oge double %size, 65520.0
  %is_nan = fcmp uno double %x, %x
  %finite = select i1 %is_subnormal, i64 %subnormal, i64 %normal
  %ordered = select i1 %overflows, i64 u0x7C00, i64 %finite
  %unsigned = select i1 %is_nan, i64 u0x7E00, i64 %ordered
  %signed = or i64 %unsigned, %sign
  %short = trunc i64 %signed to i16
  %result = bitcast i16 %short to half
  ret half %result
}
"""
