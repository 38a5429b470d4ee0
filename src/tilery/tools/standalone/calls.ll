; What stands in for Python around a call: starting the runtime, and putting a fault into words.
; library.py adds @constants and @faults, and fills in the values.

@once = internal global i32 0
@threads = internal global i64 1
@known_stack_limit = internal thread_local global i64 0
@message = internal thread_local global [$MESSAGE_BYTES x i8] zeroinitializer
@memberships = internal constant [18 x i8] c"/proc/self/cgroup\00"
@control_groups = internal constant [15 x i8] c"/sys/fs/cgroup\00"
@decimal = internal constant [5 x i8] c"%lld\00"

declare i32 @pthread_once(ptr, ptr)
declare i32 @pthread_atfork(ptr, ptr, ptr)
declare i32 @pthread_getattr_np(i64, ptr)
declare i32 @pthread_attr_getstack(ptr, ptr, ptr)
declare i32 @sched_getaffinity(i32, i64, ptr)

define internal void @start() {
  %mask = alloca i1024
  store i1024 -1, ptr %mask
  call i32 @sched_getaffinity(i32 0, i64 128, ptr %mask)
  %allowed = load i1024, ptr %mask
  %count = call i1024 @llvm.ctpop.i1024(i1024 %allowed)
  %cpus = trunc i1024 %count to i64
  %quota = call i64 @cpu_quota(ptr @memberships, ptr @control_groups)
  %available = call i64 @llvm.umin.i64(i64 %cpus, i64 %quota)
  %usable = call i64 @llvm.umin.i64(i64 %available, i64 $THREADS)
  store i64 %usable, ptr @threads
  store i64 $POOL_LIMIT, ptr @tilery_pool_limit
  ; A library for one thread starts none, so it can be unloaded.
  %may_start_threads = icmp ugt i64 $THREADS, 1
  %idle_limit = select i1 %may_start_threads, i64 $IDLE_LIMIT, i64 -1
  store i64 %idle_limit, ptr @tilery_idle_limit
  call i32 @pthread_atfork(ptr @tilery_pause_turns, ptr @tilery_resume_turns, ptr @tilery_after_fork)
  ret void
}

; 0 if it is unknown.
define internal i64 @stack_limit() {
entry:
  %attributes = alloca [16 x i64], align 16
  %lowest_cell = alloca i64
  %size_cell = alloca i64
  %cell = call ptr @llvm.threadlocal.address.p0(ptr @known_stack_limit)
  %known = load i64, ptr %cell
  %is_known = icmp ne i64 %known, 0
  br i1 %is_known, label %done, label %ask
ask:
  %self = call i64 @pthread_self()
  %error = call i32 @pthread_getattr_np(i64 %self, ptr %attributes)
  %answered = icmp eq i32 %error, 0
  br i1 %answered, label %read, label %done
read:
  call i32 @pthread_attr_getstack(ptr %attributes, ptr %lowest_cell, ptr %size_cell)
  call i32 @pthread_attr_destroy(ptr %attributes)
  %lowest = load i64, ptr %lowest_cell
  %size = load i64, ptr %size_cell
  %usable = call i64 @llvm.umin.i64(i64 %size, i64 $MOST_STACK)
  %quarter = lshr i64 %usable, 2
  %margin = call i64 @llvm.umin.i64(i64 %quarter, i64 $STACK_MARGIN)
  %top = add i64 %lowest, %size
  %bottom = sub i64 %top, %usable
  %found = add i64 %bottom, %margin
  store i64 %found, ptr %cell
  br label %done
done:
  %limit = phi i64 [%known, %entry], [0, %ask], [%found, %read]
  ret i64 %limit
}

; Copies a fault's text into this thread's message. The bytes 1, 2 and 3 stand for the three values.
define internal void @describe(i64 %site, i64 %a, i64 %b, i64 %c) cold noinline {
entry:
  %message = call ptr @llvm.threadlocal.address.p0(ptr @message)
  %is_runtimes = icmp slt i64 %site, 0
  %from_end = add i64 %site, $FAULT_COUNT
  %position = select i1 %is_runtimes, i64 %from_end, i64 %site
  %field = getelementptr ptr, ptr @faults, i64 %position
  %text = load ptr, ptr %field
  br label %look
look:
  %from = phi ptr [%text, %entry], [%next, %copy], [%next, %number]
  %to = phi ptr [%message, %entry], [%after_byte, %copy], [%after_number, %number]
  %byte = load i8, ptr %from
  %next = getelementptr i8, ptr %from, i64 1
  store i8 %byte, ptr %to
  switch i8 %byte, label %copy [i8 0, label %done  i8 1, label %first  i8 2, label %second  i8 3, label %number]
copy:
  %after_byte = getelementptr i8, ptr %to, i64 1
  br label %look
first:
  br label %number
second:
  br label %number
number:
  %value = phi i64 [%a, %first], [%b, %second], [%c, %look]
  %length = call i32 (ptr, i64, ptr, ...) @snprintf(ptr %to, i64 21, ptr @decimal, i64 %value)
  %after_number = getelementptr i8, ptr %to, i32 %length
  br label %look
done:
  ret void
}

; Calls an entry point, and says whether it succeeded. %call then owns the results, and any leftovers.
define internal i1 @run(ptr %entry_point, ptr %frame, ptr %call) noinline {
  %ctx = alloca %Context
  call i32 @pthread_once(ptr @once, ptr @start)
  %most = load i64, ptr @threads
  %no_reason = insertvalue %Call zeroinitializer, i64 $UNEXPLAINED, 4, 0
  %with_threads = insertvalue %Call %no_reason, i64 %most, 1
  store %Call %with_threads, ptr %call
  %limit = call i64 @stack_limit()
  %with_constants = insertvalue %Context zeroinitializer, ptr @constants, 0
  %with_limit = insertvalue %Context %with_constants, i64 %limit, 1
  %with_call = insertvalue %Context %with_limit, ptr %call, 2
  store %Context %with_call, ptr %ctx
  %status = call i32 @enter(ptr %entry_point, ptr %ctx, ptr %frame)
  %fine = icmp eq i32 %status, 0
  br i1 %fine, label %done, label %fail
fail:
  %after = load %Call, ptr %call
  %site = extractvalue %Call %after, 4, 0
  %a = extractvalue %Call %after, 4, 1
  %b = extractvalue %Call %after, 4, 2
  %c = extractvalue %Call %after, 4, 3
  call void @describe(i64 %site, i64 %a, i64 %b, i64 %c)
  br label %done
done:
  ret i1 %fine
}

define internal void @release(ptr %result) {
  %none = icmp eq ptr %result, null
  br i1 %none, label %done, label %give_back
give_back:
  call void @recycle(ptr %result)
  br label %done
done:
  ret void
}
