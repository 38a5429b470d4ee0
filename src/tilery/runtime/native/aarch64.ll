; What differs between architectures, for AArch64.

declare void @llvm.aarch64.isb(i32)
declare i64 @llvm.aarch64.get.fpcr()
declare void @llvm.aarch64.set.fpcr(i64)

define internal void @pause_briefly() alwaysinline {
  call void @llvm.aarch64.isb(i32 15)
  ret void
}

; The rounding direction, and whether subnormal numbers are flushed to zero.
define internal i64 @float_mode() {
  %mode = call i64 @llvm.aarch64.get.fpcr()
  ret i64 %mode
}

define internal void @write_float_mode(i64 %mode) {
  call void @llvm.aarch64.set.fpcr(i64 %mode)
  ret void
}
