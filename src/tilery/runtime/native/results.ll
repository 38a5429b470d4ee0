; A result owns its block as any new array owns its data: NumPy frees and resizes it through an allocator.

; NumPy's PyDataMem_Handler: a name of 127 bytes, a version, a context, and malloc, calloc, realloc and free.
@block_handler = internal constant {[6 x i8], [121 x i8], i8, ptr, ptr, ptr, ptr, ptr} {
  [6 x i8] c"tilery", [121 x i8] zeroinitializer, i8 1, ptr null,
  ptr @result_malloc, ptr @result_calloc, ptr @result_realloc, ptr @result_free
}
@handler_name = internal constant [12 x i8] c"mem_handler\00"
@handler_capsule = internal global ptr null

; Returns false if Python raised. Then the block stays with its call.
define internal i1 @give_block_to(ptr %array, ptr %data) {
entry:
  %known = load ptr, ptr @handler_capsule
  %first = icmp eq ptr %known, null
  br i1 %first, label %make, label %give
make:
  %made = call ptr @PyCapsule_New(ptr @block_handler, ptr @handler_name, ptr null)
  store ptr %made, ptr @handler_capsule
  %failed = icmp eq ptr %made, null
  br i1 %failed, label %fail, label %give
fail:
  ret i1 false
give:
  %capsule = phi ptr [%known, %entry], [%made, %make]
  call void @disown(ptr %data)
  call void @Py_IncRef(ptr %capsule)
  %handler_field = getelementptr %Array, ptr %array, i32 0, i32 10
  store ptr %capsule, ptr %handler_field
  %flags_field = getelementptr %Array, ptr %array, i32 0, i32 7
  %flags = load i32, ptr %flags_field
  %owning = or i32 %flags, 4  ; NPY_ARRAY_OWNDATA
  store i32 %owning, ptr %flags_field
  ret i1 true
}

; A block that no call owns, or null.
define internal ptr @result_malloc(ptr %unused, i64 %bytes) {
entry:
  %call = alloca %Call
  %ctx = alloca %Context
  store %Call zeroinitializer, ptr %call
  store %Context zeroinitializer, ptr %ctx
  %call_field = getelementptr %Context, ptr %ctx, i32 0, i32 2
  store ptr %call, ptr %call_field
  %data = call ptr @tilery_alloc(ptr %ctx, i64 %bytes)
  %failed = icmp eq ptr %data, null
  br i1 %failed, label %done, label %release
release:
  call void @disown(ptr %data)
  br label %done
done:
  ret ptr %data
}

define internal ptr @result_calloc(ptr %unused, i64 %count, i64 %size) {
entry:
  %bytes = mul i64 %count, %size
  %data = call ptr @result_malloc(ptr null, i64 %bytes)
  %failed = icmp eq ptr %data, null
  br i1 %failed, label %done, label %clear
clear:
  call void @llvm.memset.p0.i64(ptr %data, i8 0, i64 %bytes, i1 false)
  br label %done
done:
  ret ptr %data
}

define internal ptr @result_realloc(ptr %unused, ptr %old, i64 %bytes) {
entry:
  %data = call ptr @result_malloc(ptr null, i64 %bytes)
  %failed = icmp eq ptr %data, null
  br i1 %failed, label %done, label %move
move:
  %block = getelementptr i8, ptr %old, i64 -64
  %capacity_field = getelementptr %Block, ptr %block, i32 0, i32 3
  %capacity = load i64, ptr %capacity_field
  %kept = call i64 @llvm.umin.i64(i64 %capacity, i64 %bytes)
  call void @llvm.memcpy.p0.p0.i64(ptr %data, ptr %old, i64 %kept, i1 false)
  call void @recycle(ptr %old)
  br label %done
done:
  ret ptr %data
}

define internal void @result_free(ptr %unused, ptr %data, i64 %bytes) {
  call void @recycle(ptr %data)
  ret void
}
