; Calls back into Python, and the exceptions that end a call.

declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare void @PyErr_Fetch(ptr, ptr, ptr)
declare void @PyErr_Restore(ptr, ptr, ptr)
declare void @PyErr_Clear()
declare i32 @PyErr_CheckSignals()
declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)

@site_and_address = private constant [3 x i8] c"iK\00"
@four_integers = private constant [5 x i8] c"LLLL\00"

define i32 @tilery_host(ptr %ctx, i32 %site, ptr %data) {
entry:
  %call = call ptr @call_of(ptr %ctx)
  %host_field = getelementptr %Call, ptr %call, i32 0, i32 2
  %host = load ptr, ptr %host_field
  %gil = call i32 @PyGILState_Ensure()
  %result = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %host, ptr @site_and_address, i32 %site, ptr %data)
  call void @Py_DecRef(ptr %result)
  %raised = icmp eq ptr %result, null
  %status = call i32 @leave_python(ptr %call, i32 %gil, i1 %raised)
  ret i32 %status
}

; Runs Python's handlers for the signals that have come.
define internal i32 @check_signals(ptr %call) {
  %gil = call i32 @PyGILState_Ensure()
  %outcome = call i32 @PyErr_CheckSignals()
  %raised = icmp ne i32 %outcome, 0
  %status = call i32 @leave_python(ptr %call, i32 %gil, i1 %raised)
  ret i32 %status
}

; Makes Python's exception, if there is one, the call's fault.
define internal i32 @leave_python(ptr %call, i32 %gil, i1 %raised) {
entry:
  br i1 %raised, label %failed, label %done
failed:
  %first = call i1 @is_first_fault(ptr %call)
  br i1 %first, label %keep, label %discard
keep:
  %type = getelementptr %Call, ptr %call, i32 0, i32 5, i32 0
  %value = getelementptr ptr, ptr %type, i32 1
  %traceback = getelementptr ptr, ptr %type, i32 2
  call void @PyErr_Fetch(ptr %type, ptr %value, ptr %traceback)
  br label %done
discard:
  call void @PyErr_Clear()
  br label %done
done:
  call void @PyGILState_Release(i32 %gil)
  %status = zext i1 %raised to i32
  ret i32 %status
}

; Sets Python's exception: its own, or the one that `raiser(site, a, b, c)` raises.
define internal void @raise_fault(ptr %call, ptr %raiser) {
  %exception_field = getelementptr %Call, ptr %call, i32 0, i32 5
  %exception = load [3 x ptr], ptr %exception_field
  %type = extractvalue [3 x ptr] %exception, 0
  %native = icmp eq ptr %type, null
  br i1 %native, label %describe, label %restore
restore:
  %value = extractvalue [3 x ptr] %exception, 1
  %traceback = extractvalue [3 x ptr] %exception, 2
  call void @PyErr_Restore(ptr %type, ptr %value, ptr %traceback)
  ret void
describe:
  %fault_field = getelementptr %Call, ptr %call, i32 0, i32 4
  %fault = load [4 x i64], ptr %fault_field
  %site = extractvalue [4 x i64] %fault, 0
  %a = extractvalue [4 x i64] %fault, 1
  %b = extractvalue [4 x i64] %fault, 2
  %c = extractvalue [4 x i64] %fault, 3
  call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %raiser, ptr @four_integers, i64 %site, i64 %a, i64 %b, i64 %c)
  ret void
}
