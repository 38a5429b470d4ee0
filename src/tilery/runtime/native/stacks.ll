; Runs an entry point, on a spare stack if the caller's is small.

; The alloca's unknown size makes LLVM reach this frame by the frame pointer, so the stack pointer may move.
define internal i32 @call_on_stack(ptr %top, ptr %entry_point, ptr %ctx, ptr %frame) noinline optnone {
  %size = alloca i64
  store volatile i64 1, ptr %size
  %one = load volatile i64, ptr %size
  %anchor = alloca i8, i64 %one
  store volatile i8 0, ptr %anchor
  %own = call ptr @llvm.stacksave.p0()
  call void @llvm.stackrestore.p0(ptr %top)
  %status = call i32 %entry_point(ptr %ctx, ptr %frame)
  call void @llvm.stackrestore.p0(ptr %own)
  ret i32 %status
}

; The limit in %ctx may be 0 for unknown, or belong to another stack than this one, as in a coroutine.
define internal i32 @enter(ptr %entry_point, ptr %ctx, ptr %frame) noinline {
entry:
  %limit_field = getelementptr %Context, ptr %ctx, i32 0, i32 1
  %limit = load i64, ptr %limit_field
  %here = ptrtoint ptr %ctx to i64
  %room = sub i64 %here, %limit
  %enough = icmp uge i64 %room, $LEAST_STACK
  %plausible = icmp ule i64 %room, $MOST_STACK
  %suits = and i1 %enough, %plausible
  br i1 %suits, label %stay, label %borrow
stay:
  %status_here = call i32 %entry_point(ptr %ctx, ptr %frame)
  br label %done
borrow:
  %stack = call ptr @tilery_alloc(ptr %ctx, i64 $SPARE_STACK)  ; freed with the call's leftovers
  %refused = icmp eq ptr %stack, null
  br i1 %refused, label %fail, label %move
fail:
  call void @tilery_fail(ptr %ctx, i32 $NO_SPARE_STACK, i64 0, i64 0, i64 0)
  br label %done
move:
  %spare_limit = getelementptr i8, ptr %stack, i64 $STACK_MARGIN
  store ptr %spare_limit, ptr %limit_field
  %top = getelementptr i8, ptr %stack, i64 $SPARE_STACK
  %status_there = call i32 @call_on_stack(ptr %top, ptr %entry_point, ptr %ctx, ptr %frame)
  br label %done
done:
  %status = phi i32 [%status_here, %stay], [1, %fail], [%status_there, %move]
  call void @end_turn(ptr %ctx)
  ret i32 %status
}
