; Types and helpers that the support files share. support.py joins the files and fills in the host's values.

; One for each thread of a call. Generated code uses fields 0, 1, 3 and 6.
%Context = type {
  ptr,  ; 0 constants
  i64,  ; 1 lowest usable stack address
  ptr,  ; 2 %Call
  i64,  ; 3 fuel: the steps of work left before the next poll
  ptr,  ; 4 `i32 check_signals(%Call)`, on the thread that handles signals; else null
  i64,  ; 5 when that was last called
  ptr   ; 6 generated code's list of spare records; null at the start of a call or a job
}

%Call = type {
  ptr,        ; 0 the first live %Block
  i64,        ; 1 the most threads to use
  ptr,        ; 2 Python's host function
  i64,        ; 3 non-zero once there is a fault
  [4 x i64],  ; 4 the fault: site, a, b, c
  [3 x ptr],  ; 5 or Python's exception: type, value, traceback
  ptr,        ; 6 the %Turn that the call has, or null
  ptr         ; 7 its program's %OpenMP, or null
}

declare i32 @sched_yield()
declare i32 @sleep(i32)
declare i32 @usleep(i32)
declare i32 @clock_gettime(i32, ptr)
declare i32 @sigfillset(ptr)
declare i32 @sigdelset(ptr, i32)
declare i32 @pthread_sigmask(i32, ptr, ptr)
declare i32 @pthread_attr_init(ptr)
declare i32 @pthread_attr_setstacksize(ptr, i64)
declare i32 @pthread_attr_destroy(ptr)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_detach(i64)
declare i64 @pthread_self()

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
  call void @pause_briefly()
  ret void
}

define internal i64 @nanoseconds() noinline {
  %time = alloca [2 x i64]
  call i32 @clock_gettime(i32 $CLOCK_MONOTONIC, ptr %time)
  %seconds = load i64, ptr %time
  %field = getelementptr i64, ptr %time, i64 1
  %fraction = load i64, ptr %field
  %whole = mul i64 %seconds, 1000000000
  %now = add i64 %whole, %fraction
  ret i64 %now
}

; A thread inherits its maker's mask. Ours take no signals but those of their own crashes.
define internal i1 @start_thread(ptr %routine, ptr %argument, i64 %stack_bytes) noinline {
entry:
  %attributes = alloca [16 x i64], align 16
  %blocked = alloca [16 x i64]
  %own_mask = alloca [16 x i64]
  %thread = alloca i64
  call i32 @sigfillset(ptr %blocked)
  call i32 @sigdelset(ptr %blocked, i32 $SIGSEGV)
  call i32 @sigdelset(ptr %blocked, i32 $SIGBUS)
  call i32 @sigdelset(ptr %blocked, i32 $SIGILL)
  call i32 @sigdelset(ptr %blocked, i32 $SIGFPE)
  call i32 @pthread_attr_init(ptr %attributes)
  call i32 @pthread_attr_setstacksize(ptr %attributes, i64 %stack_bytes)
  call i32 @pthread_sigmask(i32 $SIG_SETMASK, ptr %blocked, ptr %own_mask)
  %error = call i32 @pthread_create(ptr %thread, ptr %attributes, ptr %routine, ptr %argument)
  call i32 @pthread_sigmask(i32 $SIG_SETMASK, ptr %own_mask, ptr null)
  call i32 @pthread_attr_destroy(ptr %attributes)
  %started = icmp eq i32 %error, 0
  br i1 %started, label %detach, label %done
detach:
  %handle = load i64, ptr %thread
  call i32 @pthread_detach(i64 %handle)
  br label %done
done:
  ret i1 %started
}
