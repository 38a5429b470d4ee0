; Runs a job on the threads of a host library's OpenMP runtime, which spin after their own work and would
; compete with ours. They take the seats of the workers.

; loader.py fills it in. It is all null for a program that uses our workers.
%OpenMP = type {
  ptr,  ; 0 GOMP_parallel
  ptr   ; 1 omp_get_thread_num
}

@guest_stacks = internal global [$MAX_THREADS x ptr] zeroinitializer
@guests_working = internal global i64 0, align 128  ; 2 for each, as in a seat's state
@has_forked = internal global i1 false              ; OpenMP waits forever for the threads that a child lacks

; The %OpenMP to use for the call's loops, or null.
define internal ptr @openmp_of(ptr %call) {
entry:
  %field = getelementptr %Call, ptr %call, i32 0, i32 7
  %openmp = load ptr, ptr %field
  %is_child = load i1, ptr @has_forked
  %none = icmp eq ptr %openmp, null
  %refused = or i1 %none, %is_child
  br i1 %refused, label %ours, label %look
ours:
  ret ptr null
look:
  %parallel = load ptr, ptr %openmp
  %is_unset = icmp eq ptr %parallel, null
  %found = select i1 %is_unset, ptr null, ptr %openmp
  ret ptr %found
}

; The team keeps its usual size, however few seats the job has: OpenMP would end the other threads.
define internal void @run_on_openmp(ptr %openmp, ptr %ctx) {
  %parallel = load ptr, ptr %openmp
  call void %parallel(ptr @team_member, ptr %ctx, i32 0, i32 0)
  ret void
}

define internal void @team_member(ptr %callers_ctx) {
entry:
  %call = call ptr @call_of(ptr %callers_ctx)
  %openmp = call ptr @openmp_of(ptr %call)
  %field = getelementptr %OpenMP, ptr %openmp, i32 0, i32 1
  %thread_number = load ptr, ptr %field
  %number = call i32 %thread_number()
  %index = zext i32 %number to i64
  %is_caller = icmp eq i64 %index, 0
  br i1 %is_caller, label %lead, label %find_seat
lead:
  call void @drain_shares(ptr %callers_ctx, i64 0)
  call void @withdraw_or_await(ptr %callers_ctx, ptr @guests_working)  ; OpenMP's own wait hears no signals
  br label %done
find_seat:
  %seats = load i64, ptr getelementptr (%Job, ptr @job, i32 0, i32 4)
  %has_seat = icmp ult i64 %index, %seats
  br i1 %has_seat, label %help, label %done
help:
  call void @be_guest(i64 %index)
  br label %done
done:
  ret void
}

; Its own stack is of an unknown size, so it moves to the seat's. Without one, others take its share.
define internal void @be_guest(i64 %index) noinline {
entry:
  %ctx = alloca %Context
  %cell = getelementptr ptr, ptr @guest_stacks, i64 %index
  %known = load ptr, ptr %cell
  %is_new = icmp eq ptr %known, null
  br i1 %is_new, label %allocate, label %work
allocate:
  %error = call i32 @posix_memalign(ptr %cell, i64 64, i64 $SPARE_STACK)
  %refused = icmp ne i32 %error, 0
  br i1 %refused, label %done, label %work
work:
  %stack = load ptr, ptr %cell
  %limit = getelementptr i8, ptr %stack, i64 $STACK_MARGIN
  %top = getelementptr i8, ptr %stack, i64 $SPARE_STACK
  store %Context zeroinitializer, ptr %ctx
  %limit_field = getelementptr %Context, ptr %ctx, i32 0, i32 1
  store ptr %limit, ptr %limit_field
  %own_mode = call i64 @float_mode()
  %seat = inttoptr i64 %index to ptr
  atomicrmw add ptr @guests_working, i64 2 monotonic
  call i32 @call_on_stack(ptr %top, ptr @join_job, ptr %ctx, ptr %seat)
  atomicrmw sub ptr @guests_working, i64 2 release
  call void @set_float_mode(i64 %own_mode)
  br label %done
done:
  ret void
}
