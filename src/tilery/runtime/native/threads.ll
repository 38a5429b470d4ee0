; The thread pool. The caller (seat 0) gives each seat a share of the iterations and offers the job to the
; workers. Everyone drains their own share, then the others'. The caller withdraws offers that nobody has
; taken, so it waits only for workers that have begun.

%Seat = type {
  i64,        ; 0 state: 0 idle, 1 offered, 2 working
  i64,        ; 1 the share's next iteration
  i64,        ; 2 the share's end
  i64,        ; 3 non-zero while the worker sleeps
  [12 x i64], ;   keeps the above on a cache line of their own
  [8 x i64],  ; 5 pthread_mutex_t
  [8 x i64]   ; 6 pthread_cond_t
}

%Job = type {
  ptr,  ; 0 body
  ptr,  ; 1 env
  ptr,  ; 2 constants
  ptr,  ; 3 %Call
  i64,  ; 4 seats in use
  i64,  ; 5 the fewest iterations to claim at once
  i32,  ; 6 non-zero once a body has failed
  i64   ; 7 the caller's floating-point mode
}

@seats = internal global [$MAX_THREADS x %Seat] zeroinitializer, align 128
@job = internal global %Job zeroinitializer, align 128
@pool_taken = internal global i64 0, align 128
@workers = internal global i64 0

declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_signal(ptr)

; Claims a third of what is left of a share at a time: few calls of the body, and a small last one.
define internal void @drain_shares(ptr %ctx, i64 %own) noinline {
entry:
  %body = load ptr, ptr @job
  %env = load ptr, ptr getelementptr (%Job, ptr @job, i32 0, i32 1)
  %seats = load i64, ptr getelementptr (%Job, ptr @job, i32 0, i32 4)
  %grain = load i64, ptr getelementptr (%Job, ptr @job, i32 0, i32 5)
  %status = getelementptr %Job, ptr @job, i32 0, i32 6
  br label %share
share:
  %index = phi i64 [%own, %entry], [%following, %advance]
  %cursor = getelementptr %Seat, ptr @seats, i64 %index, i32 1
  %end_field = getelementptr %Seat, ptr @seats, i64 %index, i32 2
  %end = load i64, ptr %end_field
  br label %look
look:
  %begin = load atomic i64, ptr %cursor monotonic, align 8
  %left = sub i64 %end, %begin
  %failure = load atomic i32, ptr %status monotonic, align 4
  %healthy = icmp eq i32 %failure, 0
  %some = icmp sgt i64 %left, 0
  %go = and i1 %some, %healthy
  br i1 %go, label %claim, label %advance
claim:
  %third = udiv i64 %left, 3
  %wanted = call i64 @llvm.umax.i64(i64 %third, i64 %grain)
  %taken = call i64 @llvm.umin.i64(i64 %wanted, i64 %left)
  %stop = add i64 %begin, %taken
  %exchange = cmpxchg ptr %cursor, i64 %begin, i64 %stop monotonic monotonic
  %won = extractvalue {i64, i1} %exchange, 1
  br i1 %won, label %run, label %look
run:
  %outcome = call i32 %body(ptr %ctx, ptr %env, i64 %begin, i64 %stop)
  %fine = icmp eq i32 %outcome, 0
  br i1 %fine, label %look, label %fail
fail:
  store atomic i32 %outcome, ptr %status monotonic, align 4
  ret void
advance:
  %after = add i64 %index, 1
  %wraps = icmp eq i64 %after, %seats
  %following = select i1 %wraps, i64 0, i64 %after
  %finished = icmp eq i64 %following, %own
  br i1 %finished, label %done, label %share
done:
  ret void
}

; The worker sets its flag and then reads the state; @offer does the reverse. One of them sees the other.
define internal void @sleep_until_offered(ptr %seat) {
  %asleep = getelementptr %Seat, ptr %seat, i32 0, i32 3
  %mutex = getelementptr %Seat, ptr %seat, i32 0, i32 5
  %condition = getelementptr %Seat, ptr %seat, i32 0, i32 6
  call i32 @pthread_mutex_lock(ptr %mutex)
  store atomic i64 1, ptr %asleep seq_cst, align 8
  %state = load atomic i64, ptr %seat seq_cst, align 8
  %idle = icmp eq i64 %state, 0
  br i1 %idle, label %wait, label %awake
wait:
  call i32 @pthread_cond_wait(ptr %condition, ptr %mutex)
  br label %awake
awake:
  store atomic i64 0, ptr %asleep monotonic, align 8
  call i32 @pthread_mutex_unlock(ptr %mutex)
  ret void
}

define internal void @offer(ptr %seat) {
  store atomic i64 1, ptr %seat seq_cst, align 8
  %asleep = getelementptr %Seat, ptr %seat, i32 0, i32 3
  %flag = load atomic i64, ptr %asleep seq_cst, align 8
  %spinning = icmp eq i64 %flag, 0
  br i1 %spinning, label %done, label %wake
wake:
  %mutex = getelementptr %Seat, ptr %seat, i32 0, i32 5
  %condition = getelementptr %Seat, ptr %seat, i32 0, i32 6
  call i32 @pthread_mutex_lock(ptr %mutex)
  store atomic i64 0, ptr %asleep monotonic, align 8
  call i32 @pthread_mutex_unlock(ptr %mutex)
  call i32 @pthread_cond_signal(ptr %condition)
  br label %done
done:
  ret void
}

; Writing the mode stalls the processor, and reading it doesn't.
define internal void @set_float_mode(i64 %mode) noinline {
  %own = call i64 @float_mode()
  %same = icmp eq i64 %own, %mode
  br i1 %same, label %done, label %change
change:
  call void @write_float_mode(i64 %mode)
  br label %done
done:
  ret void
}

; Works on the job, from the seat whose number is `%seat`.
define internal i32 @join_job(ptr %ctx, ptr %seat) {
  %index = ptrtoint ptr %seat to i64
  %constants = load ptr, ptr getelementptr (%Job, ptr @job, i32 0, i32 2)
  store ptr %constants, ptr %ctx
  %call = load ptr, ptr getelementptr (%Job, ptr @job, i32 0, i32 3)
  %call_field = getelementptr %Context, ptr %ctx, i32 0, i32 2
  store ptr %call, ptr %call_field
  %spare_records = getelementptr %Context, ptr %ctx, i32 0, i32 6
  store ptr null, ptr %spare_records
  %mode = load i64, ptr getelementptr (%Job, ptr @job, i32 0, i32 7)
  call void @set_float_mode(i64 %mode)
  call void @drain_shares(ptr %ctx, i64 %index)
  ret i32 0
}

define internal ptr @worker(ptr %argument) {
entry:
  %ctx = alloca %Context
  store %Context zeroinitializer, ptr %ctx
  %index = ptrtoint ptr %argument to i64
  %seat = getelementptr %Seat, ptr @seats, i64 %index
  %stack_top = ptrtoint ptr %ctx to i64
  %stack_limit = sub i64 %stack_top, $WORKER_USABLE_STACK
  %limit_field = getelementptr %Context, ptr %ctx, i32 0, i32 1
  store i64 %stack_limit, ptr %limit_field
  br label %idle
idle:
  %since = call i64 @nanoseconds()
  br label %poll
poll:
  %turns = phi i64 [0, %idle], [%more, %pause], [0, %check_clock]
  %state = load atomic i64, ptr %seat monotonic, align 8
  %offered = icmp eq i64 %state, 1
  br i1 %offered, label %accept, label %pause
pause:
  call void @pause_briefly()
  %more = add i64 %turns, 1
  %due = icmp eq i64 %more, 128
  br i1 %due, label %check_clock, label %poll
check_clock:
  %now = call i64 @nanoseconds()
  %waited = sub i64 %now, %since
  %tired = icmp ugt i64 %waited, $SPIN_NANOSECONDS
  br i1 %tired, label %sleep, label %poll
sleep:
  call void @sleep_until_offered(ptr %seat)
  br label %idle
accept:
  %exchange = cmpxchg ptr %seat, i64 1, i64 2 acquire monotonic
  %won = extractvalue {i64, i1} %exchange, 1
  br i1 %won, label %work, label %idle
work:
  call i32 @join_job(ptr %ctx, ptr %argument)
  store atomic i64 0, ptr %seat release, align 8
  br label %idle
}

; Starts workers until `wanted` seats are filled or the system refuses, and returns how many are.
define internal i64 @fill_seats(i64 %wanted) {
entry:
  br label %count
count:
  %workers = load i64, ptr @workers
  %filled = add i64 %workers, 1
  %enough = icmp uge i64 %filled, %wanted
  br i1 %enough, label %full, label %start
start:
  %seat = getelementptr %Seat, ptr @seats, i64 %filled
  call void @llvm.memset.p0.i64(ptr %seat, i8 0, i64 256, i1 false)
  %mutex = getelementptr %Seat, ptr %seat, i32 0, i32 5
  %condition = getelementptr %Seat, ptr %seat, i32 0, i32 6
  call i32 @pthread_mutex_init(ptr %mutex, ptr null)
  call i32 @pthread_cond_init(ptr %condition, ptr null)
  %argument = inttoptr i64 %filled to ptr
  %is_running = call i1 @start_thread(ptr @worker, ptr %argument, i64 $WORKER_STACK)
  br i1 %is_running, label %started, label %short
started:
  store i64 %filled, ptr @workers
  br label %count
short:
  ret i64 %filled
full:
  ret i64 %wanted
}

define internal void @withdraw_or_await(ptr %ctx, ptr %seat) {
entry:
  cmpxchg ptr %seat, i64 1, i64 0 monotonic monotonic
  br label %look
look:
  %turns = phi i64 [0, %entry], [%more, %wait], [%more, %poll], [%more, %cancel]
  %state = load atomic i64, ptr %seat acquire, align 8
  %idle = icmp eq i64 %state, 0
  br i1 %idle, label %done, label %wait
wait:
  call void @back_off(i64 %turns)
  %more = add i64 %turns, 1
  %long = icmp ugt i64 %turns, 2000
  br i1 %long, label %poll, label %look
poll:
  %outcome = call i32 @tilery_poll(ptr %ctx)
  %go_on = icmp eq i32 %outcome, 0
  br i1 %go_on, label %look, label %cancel
cancel:
  store atomic i32 %outcome, ptr getelementptr (%Job, ptr @job, i32 0, i32 6) monotonic, align 4
  br label %look
done:
  ret void
}

define i32 @tilery_parallel(ptr %ctx, ptr %body, ptr %env, i64 %count) {
entry:
  %empty = icmp sle i64 %count, 0
  br i1 %empty, label %nothing, label %size
nothing:
  ret i32 0
size:
  %call = call ptr @call_of(ptr %ctx)
  %threads_field = getelementptr %Call, ptr %call, i32 0, i32 1
  %threads = load i64, ptr %threads_field
  %wanted = call i64 @llvm.umin.i64(i64 %threads, i64 %count)
  %alone = icmp ule i64 %wanted, 1
  br i1 %alone, label %inline, label %take_pool
take_pool:
  %exchange = cmpxchg ptr @pool_taken, i64 0, i64 1 acquire monotonic
  %won = extractvalue {i64, i1} %exchange, 1
  br i1 %won, label %find_threads, label %inline
inline:
  %outcome = call i32 %body(ptr %ctx, ptr %env, i64 0, i64 %count)
  ret i32 %outcome
find_threads:
  %openmp = call ptr @openmp_of(ptr %call)
  %are_ours = icmp eq ptr %openmp, null
  br i1 %are_ours, label %start_workers, label %describe
start_workers:
  %filled = call i64 @fill_seats(i64 %wanted)
  br label %describe
describe:
  %seats = phi i64 [%wanted, %find_threads], [%filled, %start_workers]
  %share = udiv i64 %count, %seats
  %spare = urem i64 %count, %seats
  %sixteenth = lshr i64 %share, 4
  %grain = add i64 %sixteenth, 1
  %constants = load ptr, ptr %ctx
  %status = getelementptr %Job, ptr @job, i32 0, i32 6
  store ptr %body, ptr @job
  store ptr %env, ptr getelementptr (%Job, ptr @job, i32 0, i32 1)
  store ptr %constants, ptr getelementptr (%Job, ptr @job, i32 0, i32 2)
  store ptr %call, ptr getelementptr (%Job, ptr @job, i32 0, i32 3)
  store i64 %seats, ptr getelementptr (%Job, ptr @job, i32 0, i32 4)
  store i64 %grain, ptr getelementptr (%Job, ptr @job, i32 0, i32 5)
  store i32 0, ptr %status
  %mode = call i64 @float_mode()
  store i64 %mode, ptr getelementptr (%Job, ptr @job, i32 0, i32 7)
  br label %deal
deal:
  %index = phi i64 [0, %describe], [%next_index, %deal]
  %begin = phi i64 [0, %describe], [%end, %deal]
  %gets_spare = icmp ult i64 %index, %spare
  %extra = zext i1 %gets_spare to i64
  %length = add i64 %share, %extra
  %end = add i64 %begin, %length
  %cursor = getelementptr %Seat, ptr @seats, i64 %index, i32 1
  store i64 %begin, ptr %cursor
  %end_field = getelementptr %Seat, ptr @seats, i64 %index, i32 2
  store i64 %end, ptr %end_field
  %next_index = add i64 %index, 1
  %dealt = icmp eq i64 %next_index, %seats
  br i1 %dealt, label %choose, label %deal
choose:
  br i1 %are_ours, label %fork, label %borrow
borrow:
  call void @run_on_openmp(ptr %openmp, ptr %ctx)
  br label %done
fork:
  %invited = phi i64 [1, %choose], [%next_invited, %invite]
  %all_invited = icmp eq i64 %invited, %seats
  br i1 %all_invited, label %work, label %invite
invite:
  %invited_seat = getelementptr %Seat, ptr @seats, i64 %invited
  call void @offer(ptr %invited_seat)
  %next_invited = add i64 %invited, 1
  br label %fork
work:
  call void @drain_shares(ptr %ctx, i64 0)
  br label %join
join:
  %awaited = phi i64 [1, %work], [%next_awaited, %await]
  %all_back = icmp eq i64 %awaited, %seats
  br i1 %all_back, label %done, label %await
await:
  %awaited_seat = getelementptr %Seat, ptr @seats, i64 %awaited
  call void @withdraw_or_await(ptr %ctx, ptr %awaited_seat)
  %next_awaited = add i64 %awaited, 1
  br label %join
done:
  %failure = load i32, ptr %status
  store atomic i64 0, ptr @pool_taken release, align 8
  ret i32 %failure
}

; A child has no workers. A job that the forking thread was leading has lost their work, so it fails.
define internal void @reset_threads() {
  %workers = load i64, ptr @workers
  %filled = add i64 %workers, 1
  %bytes = mul i64 %filled, 256
  call void @llvm.memset.p0.i64(ptr @seats, i8 0, i64 %bytes, i1 false)
  store i32 1, ptr getelementptr (%Job, ptr @job, i32 0, i32 6)
  store i64 0, ptr @workers
  store i64 0, ptr @pool_taken
  store i1 true, ptr @has_forked
  ret void
}
