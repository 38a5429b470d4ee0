; Calls that use a program's mutable globals take turns.

; Each program has one. A lock is held while it equals @generation, so a fork frees them all.
%Turn = type {
  i64,  ; 0 the lock on the globals
  i64,  ; 1 the lock of the call that is next, which keeps a busy thread from taking every turn
  i64   ; 2 the thread that is using the globals, or 0
}

@generation = internal global i64 1
@calls_in_turn = internal global i64 0
@forks_waiting = internal global i64 0

; Gives up after a few tens of milliseconds, so that the caller can poll.
define internal i1 @try_lock(ptr %lock) noinline {
entry:
  %generation = load i64, ptr @generation
  br label %try
try:
  %turns = phi i64 [0, %entry], [%more, %again]
  %before = atomicrmw xchg ptr %lock, i64 %generation acquire
  %won = icmp ne i64 %before, %generation
  %tired = icmp eq i64 %turns, 2500
  %finished = or i1 %won, %tired
  br i1 %finished, label %done, label %wait
wait:
  %long = icmp ugt i64 %turns, 2100
  br i1 %long, label %sleep, label %spin
spin:
  call void @back_off(i64 %turns)
  br label %again
sleep:
  call i32 @usleep(i32 50)
  br label %again
again:
  %more = add i64 %turns, 1
  br label %try
done:
  ret i1 %won
}

; Returns a TurnOutcome of codegen/abi.py. The turn lasts until the entry point returns.
define i32 @tilery_take_turn(ptr %ctx, ptr %turn) {
entry:
  %next_lock = getelementptr %Turn, ptr %turn, i32 0, i32 1
  %user_field = getelementptr %Turn, ptr %turn, i32 0, i32 2
  %self = call i64 @pthread_self()
  %generation = load i64, ptr @generation
  %lock = load atomic i64, ptr %turn monotonic, align 8
  %user = load atomic i64, ptr %user_field monotonic, align 8
  %is_held = icmp eq i64 %lock, %generation
  %is_self = icmp eq i64 %user, %self
  %is_own = and i1 %is_held, %is_self
  br i1 %is_own, label %called_again, label %queue
called_again:
  ret i32 $CALLED_AGAIN
queue:
  %is_next = call i1 @try_lock(ptr %next_lock)
  br i1 %is_next, label %take, label %poll
take:
  %taken = call i1 @try_lock(ptr %turn)
  store atomic i64 0, ptr %next_lock release, align 8
  br i1 %taken, label %inspect, label %poll
poll:
  %status = call i32 @tilery_poll(ptr %ctx)
  %go_on = icmp eq i32 %status, 0
  br i1 %go_on, label %queue, label %interrupted
interrupted:
  ret i32 $INTERRUPTED
inspect:
  %last_user = load atomic i64, ptr %user_field monotonic, align 8
  %intact = icmp eq i64 %last_user, 0
  br i1 %intact, label %announce, label %torn
torn:
  store atomic i64 -1, ptr %user_field monotonic, align 8  ; a new thread may get the old one's number
  store atomic i64 0, ptr %turn release, align 8
  ret i32 $TORN_BY_FORK
announce:  ; @tilery_pause_turns does the reverse, so one of the two sees the other
  atomicrmw add ptr @calls_in_turn, i64 1 seq_cst
  %forks = load atomic i64, ptr @forks_waiting seq_cst, align 8
  %clear = icmp eq i64 %forks, 0
  br i1 %clear, label %begin, label %give_way
give_way:
  atomicrmw sub ptr @calls_in_turn, i64 1 seq_cst
  store atomic i64 0, ptr %turn release, align 8
  call i32 @usleep(i32 100)
  br label %poll
begin:
  store atomic i64 %self, ptr %user_field monotonic, align 8
  %call = call ptr @call_of(ptr %ctx)
  %turn_field = getelementptr %Call, ptr %call, i32 0, i32 6
  store ptr %turn, ptr %turn_field
  ret i32 0
}

define internal void @end_turn(ptr %ctx) alwaysinline {
  %call = call ptr @call_of(ptr %ctx)
  %turn_field = getelementptr %Call, ptr %call, i32 0, i32 6
  %turn = load ptr, ptr %turn_field
  %none = icmp eq ptr %turn, null
  br i1 %none, label %done, label %release
release:
  %user_field = getelementptr %Turn, ptr %turn, i32 0, i32 2
  store atomic i64 0, ptr %user_field release, align 8
  atomicrmw sub ptr @calls_in_turn, i64 1 seq_cst
  store atomic i64 0, ptr %turn release, align 8
  br label %done
done:
  ret void
}

; Before a fork: holds new turns back, and lets the running ones end unless they take long.
define void @tilery_pause_turns() {
entry:
  atomicrmw add ptr @forks_waiting, i64 1 seq_cst
  %since = call i64 @nanoseconds()
  br label %look
look:
  %calls = load atomic i64, ptr @calls_in_turn seq_cst, align 8
  %now = call i64 @nanoseconds()
  %waited = sub i64 %now, %since
  %busy = icmp sgt i64 %calls, 0
  %patient = icmp ult i64 %waited, $FORK_PATIENCE_NANOSECONDS
  %waits = and i1 %busy, %patient
  br i1 %waits, label %sleep, label %done
sleep:
  call i32 @usleep(i32 100)
  br label %look
done:
  ret void
}

define void @tilery_resume_turns() {
  atomicrmw sub ptr @forks_waiting, i64 1 seq_cst
  ret void
}

define internal void @reset_turns() {
  atomicrmw add ptr @generation, i64 1 monotonic
  store i64 0, ptr @calls_in_turn
  store i64 0, ptr @forks_waiting
  ret void
}
