; Python objects to frame slots and back.

%Object = type {[$WORDS_BEFORE_TYPE x i64], ptr}  ; PyObject, which ends with its type
%Scalar = type {%Object, i64}                     ; a NumPy scalar
; Data, rank, sizes, strides, base, dtype, flags, two fields of NumPy's own, and the data's allocator.
%Array = type {%Object, ptr, i32, ptr, ptr, ptr, ptr, i32, ptr, ptr, ptr}

; One argument or result. tables.py fills it in.
%Value = type {
  i64,  ; 0 kind: 0 scalar, 1 tensor, 2 memref
  i64,  ; 1 its first slot
  ptr,  ; 2 dtype; null if Python must check each value
  i64,  ; 3 bytes in an element
  i64,  ; 4 rank; -1 if unranked
  i64,  ; 5 the slot for its sizes
  i64,  ; 6 the slot for its strides
  ptr,  ; 7 required sizes
  ptr,  ; 8 required strides; null for C order
  i64,  ; 9 required NumPy flags
  ptr,  ; 10 a scalar's NumPy type
  ptr,  ; 11 and its Python type: int, bool, float or null
  i64,  ; 12 the least Python integer
  i64   ; 13 the greatest
}

@PyFloat_Type = external global i8
@numpy_array_type = external global i8
declare ptr @numpy_new_from_descr(ptr, ptr, i32, ptr, ptr, ptr, i32, ptr)
declare ptr @numpy_scalar(ptr, ptr, ptr)
declare double @PyFloat_AsDouble(ptr)
declare i64 @PyLong_AsLongLongAndOverflow(ptr, ptr)
declare ptr @PyCapsule_New(ptr, ptr, ptr)

; Word `index` of a table whose fields are all 8 bytes.
define internal i64 @word(ptr %table, i64 %index) alwaysinline {
  %field = getelementptr i64, ptr %table, i64 %index
  %word = load i64, ptr %field
  ret i64 %word
}

define internal ptr @pointer(ptr %table, i64 %index) alwaysinline {
  %field = getelementptr ptr, ptr %table, i64 %index
  %pointer = load ptr, ptr %field
  ret ptr %pointer
}

; The address of the slot whose number is in word `index` of `value`.
define internal ptr @slot(ptr %frame, ptr %value, i64 %index) alwaysinline {
  %number = call i64 @word(ptr %value, i64 %index)
  %slot = getelementptr i64, ptr %frame, i64 %number
  ret ptr %slot
}

; Returns whether `object` is a scalar that needs no help from Python.
define internal i1 @read_scalar(ptr %value, ptr %object, ptr %frame) {
entry:
  %overflow = alloca i32
  %slot = call ptr @slot(ptr %frame, ptr %value, i64 1)
  %bytes = call i64 @word(ptr %value, i64 3)
  %type = call ptr @pointer(ptr %object, i64 $WORDS_BEFORE_TYPE)
  %numpy_type = call ptr @pointer(ptr %value, i64 10)
  %is_numpy = icmp eq ptr %type, %numpy_type
  br i1 %is_numpy, label %numpy, label %other
numpy:
  %payload = getelementptr %Scalar, ptr %object, i32 0, i32 1
  store i64 0, ptr %slot
  call void @llvm.memcpy.p0.p0.i64(ptr %slot, ptr %payload, i64 %bytes, i1 false)
  ret i1 true
other:
  %python_type = call ptr @pointer(ptr %value, i64 11)
  %is_python = icmp eq ptr %type, %python_type
  br i1 %is_python, label %python, label %refuse
refuse:
  ret i1 false
python:
  %is_float = icmp eq ptr %type, @PyFloat_Type
  br i1 %is_float, label %real, label %integer
real:
  %double = call double @PyFloat_AsDouble(ptr %object)
  store double %double, ptr %slot
  %is_double = icmp eq i64 %bytes, 8
  br i1 %is_double, label %accept, label %narrow
accept:
  ret i1 true
narrow:
  %single = fptrunc double %double to float
  store float %single, ptr %slot
  %magnitude = call float @llvm.fabs.f32(float %single)
  %finite = fcmp one float %magnitude, 0x7FF0000000000000
  ret i1 %finite
integer:
  %number = call i64 @PyLong_AsLongLongAndOverflow(ptr %object, ptr %overflow)
  store i64 %number, ptr %slot
  %overflowed = load i32, ptr %overflow
  %least = call i64 @word(ptr %value, i64 12)
  %greatest = call i64 @word(ptr %value, i64 13)
  %exact = icmp eq i32 %overflowed, 0
  %above = icmp sge i64 %number, %least
  %below = icmp sle i64 %number, %greatest
  %within = and i1 %above, %below
  %fits = and i1 %exact, %within
  ret i1 %fits
}

; Returns whether `object` is an array that fits as it is, and stores the bounds of its bytes in `extent`.
; Whatever the answer, an array of the right rank is fully described in the frame.
define internal i1 @read_array(ptr %value, ptr %object, ptr %frame, ptr %extent) {
entry:
  %type = call ptr @pointer(ptr %object, i64 $WORDS_BEFORE_TYPE)
  %is_array = icmp eq ptr %type, @numpy_array_type
  br i1 %is_array, label %check_rank, label %refuse
refuse:
  ret i1 false
check_rank:
  %array = load %Array, ptr %object
  %narrow_rank = extractvalue %Array %array, 2
  %rank = zext i32 %narrow_rank to i64
  %wanted_rank = call i64 @word(ptr %value, i64 4)
  %unranked = icmp slt i64 %wanted_rank, 0
  %same_rank = icmp eq i64 %rank, %wanted_rank
  %modest_rank = icmp ule i64 %rank, $MAX_UNRANKED_RANK
  %rank_fits = select i1 %unranked, i1 %modest_rank, i1 %same_rank
  br i1 %rank_fits, label %describe, label %refuse
describe:
  %data = extractvalue %Array %array, 1
  %sizes = extractvalue %Array %array, 3
  %byte_strides = extractvalue %Array %array, 4
  %dtype = extractvalue %Array %array, 6
  %narrow_flags = extractvalue %Array %array, 7
  %flags = zext i32 %narrow_flags to i64
  %wanted_dtype = call ptr @pointer(ptr %value, i64 2)
  %wanted_flags = call i64 @word(ptr %value, i64 9)
  %present_flags = and i64 %flags, %wanted_flags
  %dtype_fits = icmp eq ptr %dtype, %wanted_dtype
  %flags_fit = icmp eq i64 %present_flags, %wanted_flags
  %header_fits = and i1 %dtype_fits, %flags_fit
  %bytes = call i64 @word(ptr %value, i64 3)
  %element_shift = call i64 @llvm.cttz.i64(i64 %bytes, i1 true)
  %wanted_sizes = call ptr @pointer(ptr %value, i64 7)
  %wanted_strides = call ptr @pointer(ptr %value, i64 8)
  %c_order = icmp eq ptr %wanted_strides, null
  %slot = call ptr @slot(ptr %frame, ptr %value, i64 1)
  %sizes_out = call ptr @slot(ptr %frame, ptr %value, i64 5)
  %strides_out = call ptr @slot(ptr %frame, ptr %value, i64 6)
  store ptr %data, ptr %slot
  %start = ptrtoint ptr %data to i64
  %first_end = add i64 %start, %bytes
  br i1 %unranked, label %point_to_sizes, label %next_axis
point_to_sizes:
  %rank_slot = getelementptr i64, ptr %slot, i64 1
  store i64 %rank, ptr %rank_slot
  %sizes_slot = getelementptr i64, ptr %slot, i64 2
  store ptr %sizes_out, ptr %sizes_slot
  %kind = call i64 @word(ptr %value, i64 0)
  %is_memref = icmp eq i64 %kind, 2
  br i1 %is_memref, label %point_to_strides, label %next_axis
point_to_strides:
  %strides_slot = getelementptr i64, ptr %slot, i64 3
  store ptr %strides_out, ptr %strides_slot
  br label %next_axis
next_axis:
  br label %loop
loop:
  %remaining = phi i64 [%rank, %next_axis], [%axis, %record]
  %fits = phi i1 [%header_fits, %next_axis], [%still_fits, %record]
  %dense_stride = phi i64 [1, %next_axis], [%outer_stride, %record]
  %low = phi i64 [%start, %next_axis], [%lower, %record]
  %high = phi i64 [%first_end, %next_axis], [%higher, %record]
  %finished = icmp eq i64 %remaining, 0
  br i1 %finished, label %done, label %check_size
check_size:
  %axis = sub i64 %remaining, 1
  %size = call i64 @word(ptr %sizes, i64 %axis)
  %wanted_size = call i64 @word(ptr %wanted_sizes, i64 %axis)
  %any_size = icmp eq i64 %wanted_size, $ANY
  %same_size = icmp eq i64 %wanted_size, %size
  %size_fits = or i1 %any_size, %same_size
  %byte_stride = call i64 @word(ptr %byte_strides, i64 %axis)
  br i1 %c_order, label %record, label %check_stride
check_stride:
  %actual_stride = ashr i64 %byte_stride, %element_shift
  %wanted_stride = call i64 @word(ptr %wanted_strides, i64 %axis)
  %any_stride = icmp eq i64 %wanted_stride, $ANY
  %given_stride = select i1 %any_stride, i64 %actual_stride, i64 %wanted_stride
  %same_stride = icmp eq i64 %given_stride, %actual_stride
  br label %record
record:
  %stride = phi i64 [%dense_stride, %check_size], [%given_stride, %check_stride]
  %stride_fits = phi i1 [true, %check_size], [%same_stride, %check_stride]
  %size_out = getelementptr i64, ptr %sizes_out, i64 %axis
  store i64 %size, ptr %size_out
  %stride_out = getelementptr i64, ptr %strides_out, i64 %axis
  store i64 %stride, ptr %stride_out
  %axis_fits = and i1 %size_fits, %stride_fits
  %still_fits = and i1 %fits, %axis_fits
  %outer_stride = mul i64 %dense_stride, %size
  %last = sub i64 %size, 1
  %reach = mul i64 %last, %byte_stride
  %down = call i64 @llvm.smin.i64(i64 %reach, i64 0)
  %up = sub i64 %reach, %down
  %lower = add i64 %low, %down
  %higher = add i64 %high, %up
  br label %loop
done:
  store i64 %low, ptr %extent
  %high_out = getelementptr i64, ptr %extent, i64 1
  store i64 %high, ptr %high_out
  ret i1 %fits
}

; A NumPy scalar, or an array that takes its block over from the call. Null if Python raised.
define internal ptr @make_result(ptr %value, ptr %frame) noinline {
entry:
  %slot = call ptr @slot(ptr %frame, ptr %value, i64 1)
  %dtype = call ptr @pointer(ptr %value, i64 2)
  %kind = call i64 @word(ptr %value, i64 0)
  %is_scalar = icmp eq i64 %kind, 0
  br i1 %is_scalar, label %scalar, label %array
scalar:
  %number = call ptr @numpy_scalar(ptr %slot, ptr %dtype, ptr null)
  ret ptr %number
array:
  %data = load ptr, ptr %slot
  %static_rank = call i64 @word(ptr %value, i64 4)
  %unranked = icmp slt i64 %static_rank, 0
  %dynamic_rank = call i64 @word(ptr %slot, i64 1)  ; the frame ends with a spare slot for this
  %rank = select i1 %unranked, i64 %dynamic_rank, i64 %static_rank
  %narrow_rank = trunc i64 %rank to i32
  %sizes = call ptr @slot(ptr %frame, ptr %value, i64 5)
  call void @Py_IncRef(ptr %dtype)
  %object = call ptr @numpy_new_from_descr(
      ptr @numpy_array_type, ptr %dtype, i32 %narrow_rank, ptr %sizes, ptr null, ptr %data, i32 $WRITEABLE, ptr null)
  %no_object = icmp eq ptr %object, null
  br i1 %no_object, label %fail, label %wrap
wrap:
  %adopted = call i1 @give_block_to(ptr %object, ptr %data)
  br i1 %adopted, label %done, label %fail
done:
  ret ptr %object
fail:
  call void @Py_DecRef(ptr %object)
  ret ptr null
}
