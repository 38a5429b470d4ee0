; Blocks for results and temporaries. Freed blocks wait in a bounded pool, in four size classes to a doubling.

; The 64 bytes before a block's data.
%Block = type {
  ptr,  ; 0 next, among a call's live blocks or in the pool
  ptr,  ; 1 the address of the pointer to this block, while a call owns it
  i64,  ; 2 size class
  i64,  ; 3 capacity
  ptr,  ; 4 what to pass to free()
  i64   ; 5 the count of @sweeps when it was pooled
}

; The lock guards these globals and every call's list of live blocks.
@memory_lock = internal global i64 0, align 64
@pooled = internal global [256 x ptr] zeroinitializer
@tilery_pooled_bytes = global i64 0
@tilery_pool_limit = global i64 0
@tilery_live_blocks = global i64 0
@large_blocks_made = internal global i64 0

declare i32 @posix_memalign(ptr, i64, i64)
declare i32 @madvise(ptr, i64, i32)
declare void @free(ptr)

define internal void @lock_memory() noinline {
entry:
  br label %try
try:
  %turns = phi i64 [0, %entry], [%more, %wait]
  %held = atomicrmw xchg ptr @memory_lock, i64 1 acquire
  %won = icmp eq i64 %held, 0
  br i1 %won, label %done, label %wait
wait:
  call void @back_off(i64 %turns)
  %more = add i64 %turns, 1
  br label %try
done:
  ret void
}

define internal void @unlock_memory() alwaysinline {
  store atomic i64 0, ptr @memory_lock release, align 8
  ret void
}

define internal void @add_to(ptr %counter, i64 %amount) alwaysinline {
  %old = load i64, ptr %counter
  %new = add i64 %old, %amount
  store i64 %new, ptr %counter
  ret void
}

; Gives every pooled block back to the system. The lock is held.
define internal void @empty_pool() noinline {
entry:
  store i64 0, ptr @tilery_pooled_bytes
  br label %look
look:
  %class = phi i64 [0, %entry], [%class, %drop], [%next_class, %advance]
  %list = getelementptr ptr, ptr @pooled, i64 %class
  %block = load ptr, ptr %list
  %none = icmp eq ptr %block, null
  br i1 %none, label %advance, label %drop
drop:
  %next = load ptr, ptr %block
  store ptr %next, ptr %list
  call void @destroy_block(ptr %block)
  br label %look
advance:
  %next_class = add i64 %class, 1
  %finished = icmp eq i64 %next_class, 256
  br i1 %finished, label %done, label %look
done:
  ret void
}

define internal void @destroy_block(ptr %block) alwaysinline {
  %field = getelementptr %Block, ptr %block, i32 0, i32 4
  %base = load ptr, ptr %field
  call void @free(ptr %base)
  ret void
}

; Large blocks ask for huge pages. They start at staggered offsets, or they would compete for cache sets.
define internal ptr @create_block(i64 %class, i64 %capacity) noinline {
entry:
  %out = alloca ptr
  %large = icmp uge i64 %capacity, 2097152
  %one = zext i1 %large to i64
  %serial = atomicrmw add ptr @large_blocks_made, i64 %one monotonic
  %colour = and i64 %serial, 7
  %stagger = mul i64 %colour, 4672
  %offset = select i1 %large, i64 %stagger, i64 0
  %alignment = select i1 %large, i64 2097152, i64 64
  %front = add i64 %offset, 64
  %total = add i64 %front, %capacity
  %error = call i32 @posix_memalign(ptr %out, i64 %alignment, i64 %total)
  %failed = icmp ne i32 %error, 0
  br i1 %failed, label %fail, label %made
fail:
  ret ptr null
made:
  %base = load ptr, ptr %out
  %advisable = and i1 %large, $HAS_HUGE_PAGES
  br i1 %advisable, label %advise, label %describe
advise:
  call i32 @madvise(ptr %base, i64 %total, i32 14)  ; MADV_HUGEPAGE
  br label %describe
describe:
  %block = getelementptr i8, ptr %base, i64 %offset
  %class_field = getelementptr %Block, ptr %block, i32 0, i32 2
  store i64 %class, ptr %class_field
  %capacity_field = getelementptr %Block, ptr %block, i32 0, i32 3
  store i64 %capacity, ptr %capacity_field
  %base_field = getelementptr %Block, ptr %block, i32 0, i32 4
  store ptr %base, ptr %base_field
  ret ptr %block
}

; Makes `link` point to `block`, which may be null, and `block` point back.
define internal void @link(ptr %link, ptr %block) alwaysinline {
  store ptr %block, ptr %link
  %none = icmp eq ptr %block, null
  br i1 %none, label %done, label %back
back:
  %field = getelementptr %Block, ptr %block, i32 0, i32 1
  store ptr %link, ptr %field
  br label %done
done:
  ret void
}

define ptr @tilery_alloc(ptr %ctx, i64 %bytes) {
entry:
  %absurd = icmp ugt i64 %bytes, 281474976710656  ; 2^48, or negative
  br i1 %absurd, label %fail, label %classify
classify:
  %at_least = call i64 @llvm.umax.i64(i64 %bytes, i64 64)
  %last = sub i64 %at_least, 1
  %zeros = call i64 @llvm.ctlz.i64(i64 %last, i1 true)
  %shift = sub i64 61, %zeros
  %top_bits = lshr i64 %last, %shift  ; 4 to 7
  %steps = add i64 %top_bits, 1
  %capacity = shl i64 %steps, %shift
  %doubling = shl i64 %shift, 2
  %class = add i64 %doubling, %top_bits
  %list = getelementptr ptr, ptr @pooled, i64 %class
  call void @lock_memory()
  %waiting = load ptr, ptr %list
  %none = icmp eq ptr %waiting, null
  br i1 %none, label %create, label %reuse
reuse:
  %next = load ptr, ptr %waiting
  store ptr %next, ptr %list
  %less = sub i64 0, %capacity
  call void @add_to(ptr @tilery_pooled_bytes, i64 %less)
  br label %track
create:
  call void @unlock_memory()
  %fresh = call ptr @create_block(i64 %class, i64 %capacity)
  call void @lock_memory()
  %refused = icmp eq ptr %fresh, null
  br i1 %refused, label %retry, label %track
retry:
  call void @empty_pool()
  %retried = call ptr @create_block(i64 %class, i64 %capacity)
  %refused_again = icmp eq ptr %retried, null
  br i1 %refused_again, label %give_up, label %track
track:
  %block = phi ptr [%waiting, %reuse], [%fresh, %create], [%retried, %retry]
  %live = call ptr @call_of(ptr %ctx)
  %first = load ptr, ptr %live
  call void @link(ptr %block, ptr %first)
  call void @link(ptr %live, ptr %block)
  call void @add_to(ptr @tilery_live_blocks, i64 1)
  call void @unlock_memory()
  %data = getelementptr i8, ptr %block, i64 64
  ret ptr %data
give_up:
  call void @unlock_memory()
  br label %fail
fail:
  ret ptr null
}

; Takes a block off its call's list.
define internal void @disown(ptr %data) noinline {
  %block = getelementptr i8, ptr %data, i64 -64
  call void @lock_memory()
  %next = load ptr, ptr %block
  %field = getelementptr %Block, ptr %block, i32 0, i32 1
  %link = load ptr, ptr %field
  call void @link(ptr %link, ptr %next)
  call void @unlock_memory()
  ret void
}

; Pools a block that no call owns. A full pool starts afresh, so it follows the sizes now in use.
define internal void @recycle(ptr %data) noinline {
entry:
  %block = getelementptr i8, ptr %data, i64 -64
  %capacity_field = getelementptr %Block, ptr %block, i32 0, i32 3
  %capacity = load i64, ptr %capacity_field
  call void @lock_memory()
  call void @add_to(ptr @tilery_live_blocks, i64 -1)
  %limit = load i64, ptr @tilery_pool_limit
  %oversized = icmp ugt i64 %capacity, %limit
  br i1 %oversized, label %destroy, label %measure
destroy:
  call void @unlock_memory()
  call void @destroy_block(ptr %block)
  ret void
measure:
  %before = load i64, ptr @tilery_pooled_bytes
  %after = add i64 %before, %capacity
  %full = icmp ugt i64 %after, %limit
  br i1 %full, label %make_room, label %keep
make_room:
  call void @empty_pool()
  br label %keep
keep:
  %class_field = getelementptr %Block, ptr %block, i32 0, i32 2
  %class = load i64, ptr %class_field
  %list = getelementptr ptr, ptr @pooled, i64 %class
  %first = load ptr, ptr %list
  store ptr %first, ptr %block
  store ptr %block, ptr %list
  %sweeps = load i64, ptr @sweeps
  %date_field = getelementptr %Block, ptr %block, i32 0, i32 5
  store i64 %sweeps, ptr %date_field
  call void @add_to(ptr @tilery_pooled_bytes, i64 %capacity)
  call void @watch_pool()
  call void @unlock_memory()
  ret void
}

define void @tilery_free(ptr %ctx, ptr %data) noinline {
  %none = icmp eq ptr %data, null
  br i1 %none, label %done, label %classify
classify:
  %address = ptrtoint ptr %data to i64
  %tag = and i64 %address, $FROM_MALLOC
  %is_ours = icmp eq i64 %tag, 0
  br i1 %is_ours, label %release, label %foreign
foreign:
  %allocation = getelementptr i8, ptr %data, i64 -$FROM_MALLOC
  call void @free(ptr %allocation)
  br label %done
release:
  call void @disown(ptr %data)
  call void @recycle(ptr %data)
  br label %done
done:
  ret void
}

define internal void @free_leftovers(ptr %call) {
entry:
  br label %look
look:
  %block = load ptr, ptr %call
  %none = icmp eq ptr %block, null
  br i1 %none, label %done, label %release
release:
  %data = getelementptr i8, ptr %block, i64 64
  call void @tilery_free(ptr null, ptr %data)
  br label %look
done:
  ret void
}

; A child would have to copy the pool's pages to use them, so it lets go of them.
; If a thread that it lacks held the lock, the pool may be half updated: abandon it.
define internal void @reset_memory() {
  %held = atomicrmw xchg ptr @memory_lock, i64 0 monotonic
  %intact = icmp eq i64 %held, 0
  br i1 %intact, label %empty, label %abandon
empty:
  call void @empty_pool()
  br label %done
abandon:
  call void @llvm.memset.p0.i64(ptr @pooled, i8 0, i64 2048, i1 false)
  store i64 0, ptr @tilery_pooled_bytes
  br label %done
done:
  ret void
}
