; The f16 conversions that LLVM calls where the processor has none, and that older systems lack.

; Rounds to nearest even.
define half @__truncdfhf2(double %x) {
  %bits = bitcast double %x to i64
  %magnitude = call double @llvm.fabs.f64(double %x)
  %capped = call double @llvm.minnum.f64(double %magnitude, double 0x4810000000000000)  ; 2^130
  %capped_bits = bitcast double %capped to i64
  %own_exponent = lshr i64 %capped_bits, 52
  %exponent = call i64 @llvm.umax.i64(i64 %own_exponent, i64 1009)  ; that of 2^-14, the least normal f16
  ; Adding a power of two whose last place is the result's last place does the rounding.
  %magic_exponent = add i64 %exponent, 42
  %magic_bits = shl i64 %magic_exponent, 52
  %magic = bitcast i64 %magic_bits to double
  %sum = fadd double %capped, %magic
  %sum_bits = bitcast double %sum to i64
  %significand = sub i64 %sum_bits, %magic_bits
  %binade = sub i64 %exponent, 1009
  %base = shl i64 %binade, 10
  %unbounded = add i64 %base, %significand
  %number = call i64 @llvm.umin.i64(i64 %unbounded, i64 31744)  ; infinity
  %is_nan = fcmp uno double %x, 0.0
  %unsigned = select i1 %is_nan, i64 32256, i64 %number
  %top = lshr i64 %bits, 48
  %sign = and i64 %top, 32768
  %signed = or i64 %unsigned, %sign
  %short = trunc i64 %signed to i16
  %result = bitcast i16 %short to half
  ret half %result
}

define half @__truncsfhf2(float %x) {
  %wide = fpext float %x to double
  %result = call half @__truncdfhf2(double %wide)
  ret half %result
}

define float @__extendhfsf2(half %x) {
  %short = bitcast half %x to i16
  %bits = zext i16 %short to i32
  %magnitude = and i32 %bits, 32767
  %aligned = shl i32 %magnitude, 13
  %unscaled = bitcast i32 %aligned to float
  %scaled = fmul float %unscaled, 0x46F0000000000000  ; 2^112 moves the exponent's bias
  %finite_bits = bitcast float %scaled to i32
  %special_bits = or i32 %aligned, 2139095040
  %is_special = icmp uge i32 %magnitude, 31744
  %unsigned = select i1 %is_special, i32 %special_bits, i32 %finite_bits
  %short_sign = and i32 %bits, 32768
  %sign = shl i32 %short_sign, 16
  %signed = or i32 %unsigned, %sign
  %result = bitcast i32 %signed to float
  ret float %result
}

define double @__extendhfdf2(half %x) {
  %single = call float @__extendhfsf2(half %x)
  %result = fpext float %single to double
  ret double %result
}
