; Gives pooled blocks back to the system once they lie unused. A thread does it, while the pool is large.

@tilery_idle_limit = global i64 -1  ; the bytes that may stay for good
@sweeps = internal global i64 0
@has_sweeper = internal global i1 false

declare extern_weak i32 @malloc_trim(i64)

; The memory lock is held.
define internal void @watch_pool() alwaysinline {
  %pooled = load i64, ptr @tilery_pooled_bytes
  %limit = load i64, ptr @tilery_idle_limit
  %large = icmp ugt i64 %pooled, %limit
  br i1 %large, label %look, label %done
look:
  %watched = load i1, ptr @has_sweeper
  br i1 %watched, label %done, label %start
start:
  %started = call i1 @start_thread(ptr @sweeper, ptr null, i64 $LEAST_STACK)
  store i1 %started, ptr @has_sweeper
  br label %done
done:
  ret void
}

; Cuts off the blocks of a size class that were pooled before the last sweep, and returns the first.
; The memory lock is held. The newest blocks come first.
define internal ptr @take_unused(i64 %class) {
entry:
  %list = getelementptr ptr, ptr @pooled, i64 %class
  %sweeps = load i64, ptr @sweeps
  br label %look
look:
  %link = phi ptr [%list, %entry], [%block, %date]
  %block = load ptr, ptr %link
  %none = icmp eq ptr %block, null
  br i1 %none, label %done, label %date
date:
  %date_field = getelementptr %Block, ptr %block, i32 0, i32 5
  %pooled_at = load i64, ptr %date_field
  %recent = icmp eq i64 %pooled_at, %sweeps
  br i1 %recent, label %look, label %cut
cut:
  store ptr null, ptr %link
  br label %deduct
deduct:
  %unused = phi ptr [%block, %cut], [%next, %deduct]
  %capacity_field = getelementptr %Block, ptr %unused, i32 0, i32 3
  %capacity = load i64, ptr %capacity_field
  %less = sub i64 0, %capacity
  call void @add_to(ptr @tilery_pooled_bytes, i64 %less)
  %next = load ptr, ptr %unused
  %last = icmp eq ptr %next, null
  br i1 %last, label %done, label %deduct
done:
  ret ptr %block
}

; Returns whether it freed anything.
define internal i1 @sweep() {
entry:
  br label %take
take:
  %class = phi i64 [0, %entry], [%next_class, %advance]
  %freed_before = phi i1 [false, %entry], [%freed, %advance]
  call void @lock_memory()
  %first = call ptr @take_unused(i64 %class)
  call void @unlock_memory()
  br label %look
look:
  %block = phi ptr [%first, %take], [%next, %drop]
  %freed = phi i1 [%freed_before, %take], [true, %drop]
  %none = icmp eq ptr %block, null
  br i1 %none, label %advance, label %drop
drop:
  %next = load ptr, ptr %block
  call void @destroy_block(ptr %block)
  br label %look
advance:
  %next_class = add i64 %class, 1
  %finished = icmp eq i64 %next_class, 256
  br i1 %finished, label %done, label %take
done:
  ret i1 %freed
}

define internal ptr @sweeper(ptr %unused) {
entry:
  br label %rest
rest:
  call void @lock_memory()
  call void @add_to(ptr @sweeps, i64 1)
  call void @unlock_memory()
  call i32 @sleep(i32 $SWEEP_SECONDS)
  %freed = call i1 @sweep()
  call void @lock_memory()
  %pooled = load i64, ptr @tilery_pooled_bytes
  %limit = load i64, ptr @tilery_idle_limit
  %large = icmp ugt i64 %pooled, %limit
  store i1 %large, ptr @has_sweeper
  call void @unlock_memory()
  ; glibc keeps freed memory that lies below a block in use. A pool that overflowed has freed some too.
  %ends = xor i1 %large, true
  %worthwhile = or i1 %freed, %ends
  %possible = icmp ne ptr @malloc_trim, null
  %trims = and i1 %worthwhile, %possible
  br i1 %trims, label %trim, label %decide
trim:
  call i32 @malloc_trim(i64 0)
  br label %decide
decide:
  br i1 %large, label %rest, label %done
done:
  ret ptr null
}
