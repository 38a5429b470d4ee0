; The record of a call's first fault.

define internal i1 @is_first_fault(ptr %call) alwaysinline {
  %flag = getelementptr %Call, ptr %call, i32 0, i32 3
  %before = atomicrmw xchg ptr %flag, i64 1 monotonic
  %first = icmp eq i64 %before, 0
  ret i1 %first
}

define void @tilery_fail(ptr %ctx, i32 %site, i64 %a, i64 %b, i64 %c) {
  %call = call ptr @call_of(ptr %ctx)
  %first = call i1 @is_first_fault(ptr %call)
  br i1 %first, label %record, label %done
record:
  %wide_site = sext i32 %site to i64
  %site_field = getelementptr %Call, ptr %call, i32 0, i32 4, i32 0
  %a_field = getelementptr i64, ptr %site_field, i32 1
  %b_field = getelementptr i64, ptr %site_field, i32 2
  %c_field = getelementptr i64, ptr %site_field, i32 3
  store i64 %wide_site, ptr %site_field
  store i64 %a, ptr %a_field
  store i64 %b, ptr %b_field
  store i64 %c, ptr %c_field
  br label %done
done:
  ret void
}
