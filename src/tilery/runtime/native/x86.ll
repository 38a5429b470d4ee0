; What differs between architectures, for x86-64.

declare void @llvm.x86.sse2.pause()
declare void @llvm.x86.sse.stmxcsr(ptr)
declare void @llvm.x86.sse.ldmxcsr(ptr)

define internal void @pause_briefly() alwaysinline {
  call void @llvm.x86.sse2.pause()
  ret void
}

; The rounding direction, and whether subnormal numbers are flushed to zero.
define internal i64 @float_mode() {
  %cell = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %cell)
  %register = load i32, ptr %cell
  %control = and i32 %register, -64  ; the rest records exceptions
  %mode = zext i32 %control to i64
  ret i64 %mode
}

define internal void @write_float_mode(i64 %mode) {
  %cell = alloca i32
  %register = trunc i64 %mode to i32
  store i32 %register, ptr %cell
  call void @llvm.x86.sse.ldmxcsr(ptr %cell)
  ret void
}
