; Types and helpers that the support files share. support.py joins the files and fills in the host's values.

; One for each thread of a call. Generated code reads the first two fields.
%Context = type {
  ptr,  ; 0 constants
  i64,  ; 1 lowest usable stack address
  ptr   ; 2 %Call
}

%Call = type {
  ptr,        ; 0 the first live %Block
  i64,        ; 1 the most threads to use
  ptr,        ; 2 Python's host function
  i64,        ; 3 non-zero once there is a fault
  [4 x i64],  ; 4 the fault: site, a, b, c
  [3 x ptr]   ; 5 or the host function's exception: type, value, traceback
}

declare i32 @sched_yield()
$PAUSE_DECLARATION

define internal ptr @call_of(ptr %ctx) alwaysinline {
  %field = getelementptr %Context, ptr %ctx, i32 0, i32 2
  %call = load ptr, ptr %field
  ret ptr %call
}

; One turn of a wait for another thread. A long wait gives up the CPU, which that thread may need.
define internal void @back_off(i64 %turns) noinline {
  %long = icmp ugt i64 %turns, 2000
  br i1 %long, label %yield, label %pause
yield:
  call i32 @sched_yield()
  ret void
pause:
  $PAUSE
  ret void
}
