; Generated code calls tilery_poll every few milliseconds of work, so that a long call can be ended.

; Returns non-zero if the call must end: one of its threads has a fault, or a signal's handler has raised.
define i32 @tilery_poll(ptr %ctx) cold noinline {
entry:
  %call = call ptr @call_of(ptr %ctx)
  %flag = getelementptr %Call, ptr %call, i32 0, i32 3
  %faulted = load atomic i64, ptr %flag monotonic, align 8
  %healthy = icmp eq i64 %faulted, 0
  br i1 %healthy, label %find_checker, label %stop
stop:
  ret i32 1
find_checker:
  %checker_field = getelementptr %Context, ptr %ctx, i32 0, i32 4
  %checker = load ptr, ptr %checker_field
  %none = icmp eq ptr %checker, null
  br i1 %none, label %go_on, label %read_clock
read_clock:
  %last_field = getelementptr %Context, ptr %ctx, i32 0, i32 5
  %last = load i64, ptr %last_field
  %now = call i64 @nanoseconds()
  %is_first = icmp eq i64 %last, 0
  br i1 %is_first, label %note_time, label %compare
compare:
  %elapsed = sub i64 %now, %last
  %due = icmp ugt i64 %elapsed, $SIGNAL_CHECK_NANOSECONDS
  br i1 %due, label %check, label %go_on
check:
  %outcome = call i32 %checker(ptr %call)
  br label %note_time
note_time:
  %status = phi i32 [0, %read_clock], [%outcome, %check]
  %after = call i64 @nanoseconds()
  store i64 %after, ptr %last_field
  ret i32 %status
go_on:
  ret i32 0
}
