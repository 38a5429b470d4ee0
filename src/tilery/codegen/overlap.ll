; Whether two strided views share memory. `overlap.py` says what a view's words are.

%OverlapView = type {i64, i64, i64, ptr, ptr}  ; address, bytes of an element, rank, sizes, strides

; In bytes, and not negative. It is 0 for the axis after the last.
define internal i64 @overlap_step(ptr %view, i64 %axis) {
  %fields = load %OverlapView, ptr %view
  %rank = extractvalue %OverlapView %fields, 2
  %is_axis = icmp ult i64 %axis, %rank
  br i1 %is_axis, label %read, label %none
read:
  %bytes = extractvalue %OverlapView %fields, 1
  %strides = extractvalue %OverlapView %fields, 4
  %cell = getelementptr i64, ptr %strides, i64 %axis
  %stride = load i64, ptr %cell
  %step = mul i64 %stride, %bytes
  %negated = sub i64 0, %step
  %is_backward = icmp slt i64 %step, 0
  %distance = select i1 %is_backward, i64 %negated, i64 %step
  ret i64 %distance
none:
  ret i64 0
}

; The lowest address and the length of the stretch that a view covers; no length if it is empty.
; Axes whose steps are multiples of %period are left out, unless that is 0.
define internal {i64, i64} @overlap_extent(ptr %view, i64 %period) noinline {
entry:
  %fields = load %OverlapView, ptr %view
  %address = extractvalue %OverlapView %fields, 0
  %bytes = extractvalue %OverlapView %fields, 1
  %rank = extractvalue %OverlapView %fields, 2
  %sizes = extractvalue %OverlapView %fields, 3
  %strides = extractvalue %OverlapView %fields, 4
  %is_periodic = icmp ne i64 %period, 0
  %divisor = select i1 %is_periodic, i64 %period, i64 1
  br label %next
next:
  %axis = phi i64 [0, %entry], [%following, %add]
  %low = phi i64 [%address, %entry], [%new_low, %add]
  %length = phi i64 [%bytes, %entry], [%new_length, %add]
  %is_axis = icmp ult i64 %axis, %rank
  br i1 %is_axis, label %look, label %done
look:
  %size_cell = getelementptr i64, ptr %sizes, i64 %axis
  %size = load i64, ptr %size_cell
  %is_empty = icmp sle i64 %size, 0
  br i1 %is_empty, label %done, label %add
add:
  %step = call i64 @overlap_step(ptr %view, i64 %axis)
  %remainder = urem i64 %step, %divisor
  %is_multiple = icmp eq i64 %remainder, 0
  %is_left_out = and i1 %is_periodic, %is_multiple
  %last = sub i64 %size, 1
  %full_reach = mul i64 %last, %step
  %reach = select i1 %is_left_out, i64 0, i64 %full_reach
  %stride_cell = getelementptr i64, ptr %strides, i64 %axis
  %stride = load i64, ptr %stride_cell
  %is_backward = icmp slt i64 %stride, 0
  %below = select i1 %is_backward, i64 %reach, i64 0
  %new_low = sub i64 %low, %below
  %new_length = add i64 %length, %reach
  %following = add i64 %axis, 1
  br label %next
done:
  %covered = phi i64 [%length, %next], [0, %look]
  %with_low = insertvalue {i64, i64} poison, i64 %low, 0
  %extent = insertvalue {i64, i64} %with_low, i64 %covered, 1
  ret {i64, i64} %extent
}

; Whether the views' addresses lie in stretches that don't meet, modulo %period unless that is 0.
define internal i1 @overlap_apart_modulo(ptr %a, ptr %b, i64 %period) noinline {
  %a_extent = call {i64, i64} @overlap_extent(ptr %a, i64 %period)
  %b_extent = call {i64, i64} @overlap_extent(ptr %b, i64 %period)
  %a_low = extractvalue {i64, i64} %a_extent, 0
  %b_low = extractvalue {i64, i64} %b_extent, 0
  %a_length = extractvalue {i64, i64} %a_extent, 1
  %b_length = extractvalue {i64, i64} %b_extent, 1
  %a_is_empty = icmp eq i64 %a_length, 0
  %b_is_empty = icmp eq i64 %b_length, 0
  %one_is_empty = or i1 %a_is_empty, %b_is_empty
  ; A period of 0 stands for 2^64, at which addresses wrap around anyway.
  %is_periodic = icmp ne i64 %period, 0
  %divisor = select i1 %is_periodic, i64 %period, i64 1
  %distance = sub i64 %b_low, %a_low
  %remainder = srem i64 %distance, %divisor
  %is_negative = icmp slt i64 %remainder, 0
  %raised = add i64 %remainder, %divisor
  %residue = select i1 %is_negative, i64 %raised, i64 %remainder
  %forward = select i1 %is_periodic, i64 %residue, i64 %distance
  %backward = sub i64 %period, %forward
  %b_is_past_a = icmp uge i64 %forward, %a_length
  %a_is_past_b = icmp uge i64 %backward, %b_length
  %miss = and i1 %b_is_past_a, %a_is_past_b
  %are_apart = or i1 %miss, %one_is_empty
  ret i1 %are_apart
}

; The periods that it tries are the greatest common divisors of a step of each view. They tell apart
; the even and the odd elements of an array, or blocks of its columns.
define internal i1 @overlap_apart(ptr %a, ptr %b) noinline {
entry:
  %a_fields = load %OverlapView, ptr %a
  %b_fields = load %OverlapView, ptr %b
  %a_rank = extractvalue %OverlapView %a_fields, 2
  %b_rank = extractvalue %OverlapView %b_fields, 2
  %plainly = call i1 @overlap_apart_modulo(ptr %a, ptr %b, i64 0)
  br i1 %plainly, label %yes, label %pair
pair:
  %i = phi i64 [0, %entry], [%next_i, %advance]
  %j = phi i64 [0, %entry], [%next_j, %advance]
  %a_step = call i64 @overlap_step(ptr %a, i64 %i)
  %b_step = call i64 @overlap_step(ptr %b, i64 %j)
  br label %euclid
euclid:
  %period = phi i64 [%a_step, %pair], [%rest, %divide]
  %rest = phi i64 [%b_step, %pair], [%remainder, %divide]
  %divides = icmp eq i64 %rest, 0
  br i1 %divides, label %try, label %divide
divide:
  %remainder = urem i64 %period, %rest
  br label %euclid
try:
  %are_apart = call i1 @overlap_apart_modulo(ptr %a, ptr %b, i64 %period)
  br i1 %are_apart, label %yes, label %advance
advance:
  %row_ends = icmp eq i64 %j, %b_rank
  %after_j = add i64 %j, 1
  %next_j = select i1 %row_ends, i64 0, i64 %after_j
  %carry = zext i1 %row_ends to i64
  %next_i = add i64 %i, %carry
  %has_more = icmp ule i64 %next_i, %a_rank
  br i1 %has_more, label %pair, label %no
yes:
  ret i1 true
no:
  ret i1 false
}
