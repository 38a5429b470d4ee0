; The METH_FASTCALL function behind every compiled function. Its `self` is a tuple that starts with the table.

; tables.py fills it in.
%Function = type {
  ptr,  ; 0 entry point
  ptr,  ; 1 constants
  i64,  ; 2 the most threads to use
  ptr,  ; 3 Python's host function
  ptr,  ; 4 the Python function that raises a fault
  ptr,  ; 5 the Python function for arguments that do not fit; null if Python has checked them already
  i64,  ; 6 slots in the frame
  i64,  ; 7 arguments
  i64,  ; 8 results
  i64,  ; 9 the overlaps that Python must see: 0 none, 1 of a tensor and a memref, 2 of two memrefs too
  ptr,  ; 10 the program's %OpenMP
  [0 x %Value]  ; 11 the arguments, then the results
}

@tilery_stack_key = global i64 0          ; a pthread key for each thread's stack limit
@tilery_find_stack_limit = global ptr null  ; a Python function
@tilery_main_thread = global i64 0        ; the one that runs Python's signal handlers
@python_none = external global i8

declare ptr @pthread_getspecific(i64)
declare i32 @pthread_setspecific(i64, ptr)
declare ptr @PyObject_CallObject(ptr, ptr)
declare ptr @PyLong_AsVoidPtr(ptr)
declare ptr @PyBytes_AsString(ptr)
declare ptr @PyTuple_New(i64)
declare ptr @PyTuple_GetItem(ptr, i64)
declare i32 @PyTuple_SetItem(ptr, i64, ptr)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)

; This thread's stack limit with its lowest bit set, or 0 if Python raised.
define internal i64 @marked_stack_limit() {
entry:
  %key = load i64, ptr @tilery_stack_key
  %known = call ptr @pthread_getspecific(i64 %key)
  %unknown = icmp eq ptr %known, null
  br i1 %unknown, label %ask, label %done
ask:
  %finder = load ptr, ptr @tilery_find_stack_limit
  %answer = call ptr @PyObject_CallObject(ptr %finder, ptr null)
  %raised = icmp eq ptr %answer, null
  br i1 %raised, label %done, label %remember
remember:
  %found = call ptr @PyLong_AsVoidPtr(ptr %answer)
  call void @Py_DecRef(ptr %answer)
  call i32 @pthread_setspecific(i64 %key, ptr %found)
  br label %done
done:
  %limit = phi ptr [%known, %entry], [null, %ask], [%found, %remember]
  %address = ptrtoint ptr %limit to i64
  ret i64 %address
}

; Whether the bytes of some memref may overlap a tensor's, or with %overlaps 2, another memref's.
define internal i1 @meets_memref(ptr %values, ptr %extents, i64 %count, i64 %overlaps) {
entry:
  br label %pair
pair:
  %i = phi i64 [0, %entry], [%next_i, %advance]
  %j = phi i64 [0, %entry], [%next_j, %advance]
  %value_i = getelementptr %Value, ptr %values, i64 %i
  %value_j = getelementptr %Value, ptr %values, i64 %j
  %kind_i = call i64 @word(ptr %value_i, i64 0)
  %kind_j = call i64 @word(ptr %value_j, i64 0)
  %kinds = add i64 %kind_i, %kind_j
  %excess = sub i64 %kinds, 3  ; 0 for one of each, 1 for two memrefs
  %kinds_matter = icmp ult i64 %excess, %overlaps
  %are_two = icmp ne i64 %i, %j
  %matters = and i1 %kinds_matter, %are_two
  br i1 %matters, label %compare, label %advance
compare:
  %extent_i = getelementptr [2 x i64], ptr %extents, i64 %i
  %extent_j = getelementptr [2 x i64], ptr %extents, i64 %j
  %low_i = call i64 @word(ptr %extent_i, i64 0)
  %high_i = call i64 @word(ptr %extent_i, i64 1)
  %low_j = call i64 @word(ptr %extent_j, i64 0)
  %high_j = call i64 @word(ptr %extent_j, i64 1)
  %i_starts_in_time = icmp ult i64 %low_i, %high_j
  %j_starts_in_time = icmp ult i64 %low_j, %high_i
  %meet = and i1 %i_starts_in_time, %j_starts_in_time
  br i1 %meet, label %done, label %advance
advance:
  %row_done = icmp eq i64 %j, %i
  %after_j = add i64 %j, 1
  %next_j = select i1 %row_done, i64 0, i64 %after_j
  %carry = zext i1 %row_done to i64
  %next_i = add i64 %i, %carry
  %finished = icmp eq i64 %next_i, %count
  br i1 %finished, label %done, label %pair
done:
  %found = phi i1 [true, %compare], [false, %advance]
  ret i1 %found
}

; Fills the frame, and returns whether all the arguments fit as they are.
define internal i1 @read_arguments(ptr %function, ptr %args, i64 %count, ptr %frame) {
entry:
  %extents = alloca [2 x i64], i64 %count
  %values = getelementptr %Function, ptr %function, i32 0, i32 11
  br label %loop
loop:
  %index = phi i64 [0, %entry], [%next, %advance]
  %fit = phi i1 [true, %entry], [%still_fit, %advance]
  %finished = icmp eq i64 %index, %count
  br i1 %finished, label %all_read, label %read
read:
  %value = getelementptr %Value, ptr %values, i64 %index
  %object = call ptr @pointer(ptr %args, i64 %index)
  %kind = call i64 @word(ptr %value, i64 0)
  %is_scalar = icmp eq i64 %kind, 0
  br i1 %is_scalar, label %scalar, label %array
scalar:
  %scalar_fits = call i1 @read_scalar(ptr %value, ptr %object, ptr %frame)
  br label %advance
array:
  %extent = getelementptr [2 x i64], ptr %extents, i64 %index
  %array_fits = call i1 @read_array(ptr %value, ptr %object, ptr %frame, ptr %extent)
  br label %advance
advance:
  %fits = phi i1 [%scalar_fits, %scalar], [%array_fits, %array]
  %still_fit = and i1 %fit, %fits
  %next = add i64 %index, 1
  br label %loop
all_read:
  %overlaps = call i64 @word(ptr %function, i64 9)
  %any_matter = icmp ne i64 %overlaps, 0
  %could_meet = and i1 %fit, %any_matter
  br i1 %could_meet, label %check_overlap, label %done
check_overlap:
  %meet = call i1 @meets_memref(ptr %values, ptr %extents, i64 %count, i64 %overlaps)
  %apart = xor i1 %meet, true
  ret i1 %apart
done:
  ret i1 %fit
}

define internal ptr @call_python(ptr %callable, ptr %args, i64 %count) {
entry:
  %tuple = call ptr @PyTuple_New(i64 %count)
  %failed = icmp eq ptr %tuple, null
  br i1 %failed, label %fail, label %loop
fail:
  ret ptr null
loop:
  %index = phi i64 [0, %entry], [%next, %add]
  %finished = icmp eq i64 %index, %count
  br i1 %finished, label %call, label %add
add:
  %object = call ptr @pointer(ptr %args, i64 %index)
  call void @Py_IncRef(ptr %object)
  call i32 @PyTuple_SetItem(ptr %tuple, i64 %index, ptr %object)
  %next = add i64 %index, 1
  br label %loop
call:
  %result = call ptr @PyObject_CallObject(ptr %callable, ptr %tuple)
  call void @Py_DecRef(ptr %tuple)
  ret ptr %result
}

define internal ptr @make_results(ptr %values, i64 %count, ptr %frame) {
entry:
  switch i64 %count, label %several [i64 0, label %none  i64 1, label %one]
none:
  call void @Py_IncRef(ptr @python_none)
  ret ptr @python_none
one:
  %only = call ptr @make_result(ptr %values, ptr %frame)
  ret ptr %only
several:
  %tuple = call ptr @PyTuple_New(i64 %count)
  %no_tuple = icmp eq ptr %tuple, null
  br i1 %no_tuple, label %fail, label %loop
loop:
  %index = phi i64 [0, %several], [%next, %add]
  %value = getelementptr %Value, ptr %values, i64 %index
  %item = call ptr @make_result(ptr %value, ptr %frame)
  %no_item = icmp eq ptr %item, null
  br i1 %no_item, label %fail, label %add
add:
  call i32 @PyTuple_SetItem(ptr %tuple, i64 %index, ptr %item)
  %next = add i64 %index, 1
  %finished = icmp eq i64 %next, %count
  br i1 %finished, label %done, label %loop
done:
  ret ptr %tuple
fail:
  call void @Py_DecRef(ptr %tuple)
  ret ptr null
}

define ptr @tilery_trampoline(ptr %self, ptr %args, i64 %count) {
entry:
  %ctx = alloca %Context
  %call = alloca %Call
  %table = call ptr @PyTuple_GetItem(ptr %self, i64 0)
  %function = call ptr @PyBytes_AsString(ptr %table)
  %converter = call ptr @pointer(ptr %function, i64 5)
  %slots = call i64 @word(ptr %function, i64 6)
  %frame = alloca i64, i64 %slots, align 16
  %wanted_count = call i64 @word(ptr %function, i64 7)
  %count_fits = icmp eq i64 %count, %wanted_count
  br i1 %count_fits, label %read, label %convert
read:
  %fit = call i1 @read_arguments(ptr %function, ptr %args, i64 %count, ptr %frame)
  %checked = icmp eq ptr %converter, null
  %ready = or i1 %fit, %checked
  br i1 %ready, label %find_stack, label %convert
convert:
  %converted = call ptr @call_python(ptr %converter, ptr %args, i64 %count)
  ret ptr %converted
find_stack:
  %marked_limit = call i64 @marked_stack_limit()
  %raised = icmp eq i64 %marked_limit, 0
  br i1 %raised, label %give_up, label %run
give_up:
  ret ptr null
run:
  %entry_point = call ptr @pointer(ptr %function, i64 0)
  %constants = call ptr @pointer(ptr %function, i64 1)
  %threads = call i64 @word(ptr %function, i64 2)
  %host = call ptr @pointer(ptr %function, i64 3)
  %no_site = insertvalue %Call zeroinitializer, i64 $UNEXPLAINED, 4, 0
  %with_threads = insertvalue %Call %no_site, i64 %threads, 1
  %with_host = insertvalue %Call %with_threads, ptr %host, 2
  %openmp = call ptr @pointer(ptr %function, i64 10)
  %with_openmp = insertvalue %Call %with_host, ptr %openmp, 7
  store %Call %with_openmp, ptr %call
  %limit = and i64 %marked_limit, -2
  %with_constants = insertvalue %Context zeroinitializer, ptr %constants, 0
  %with_limit = insertvalue %Context %with_constants, i64 %limit, 1
  %with_call = insertvalue %Context %with_limit, ptr %call, 2
  %with_fuel = insertvalue %Context %with_call, i64 $FUEL, 3
  %thread = call i64 @pthread_self()
  %main_thread = load i64, ptr @tilery_main_thread
  %is_main = icmp eq i64 %thread, %main_thread
  %checker = select i1 %is_main, ptr @check_signals, ptr null
  %with_checker = insertvalue %Context %with_fuel, ptr %checker, 4
  store %Context %with_checker, ptr %ctx
  %thread_state = call ptr @PyEval_SaveThread()
  %status = call i32 @enter(ptr %entry_point, ptr %ctx, ptr %frame)
  call void @PyEval_RestoreThread(ptr %thread_state)
  %wide_status = zext i32 %status to i64
  %faulted = call i64 @word(ptr %call, i64 3)
  %trouble = or i64 %wide_status, %faulted
  %fine = icmp eq i64 %trouble, 0
  br i1 %fine, label %succeed, label %fail
succeed:
  %results = getelementptr %Function, ptr %function, i32 0, i32 11, i64 %count
  %result_count = call i64 @word(ptr %function, i64 8)
  %made = call ptr @make_results(ptr %results, i64 %result_count, ptr %frame)
  br label %done
fail:
  %raiser = call ptr @pointer(ptr %function, i64 4)
  call void @raise_fault(ptr %call, ptr %raiser)
  br label %done
done:
  %result = phi ptr [%made, %succeed], [null, %fail]
  call void @free_leftovers(ptr %call)
  ret ptr %result
}
