; The CPU quota of a process's control groups, for libraries, which can't ask host.py.

@read_only = private constant [3 x i8] c"re\00"
@version_2_line = private constant [15 x i8] c"%*d::%1000[^\0A]\00"
@version_1_line = private constant [22 x i8] c"%*d:%60[^:]:%1000[^\0A]\00"
@group_file = private constant [11 x i8] c"%s/%s%s/%s\00"
@two_numbers = private constant [10 x i8] c"%lld %lld\00"
@cpu = private constant [4 x i8] c"cpu\00"
@cpuacct = private constant [8 x i8] c"cpuacct\00"
@cpu_max = private constant [8 x i8] c"cpu.max\00"
@cfs_quota = private constant [17 x i8] c"cpu.cfs_quota_us\00"
@cfs_period = private constant [18 x i8] c"cpu.cfs_period_us\00"

declare ptr @fopen(ptr, ptr)
declare i32 @fclose(ptr)
declare ptr @fgets(ptr, i32, ptr)
declare i32 @fscanf(ptr, ptr, ...)
declare i32 @sscanf(ptr, ptr, ...)
declare i32 @snprintf(ptr, i64, ptr, ...)
declare ptr @strstr(ptr, ptr)
declare ptr @strrchr(ptr, i32)

; Stores as many numbers as the file starts with, up to two.
define internal void @read_numbers(ptr %root, ptr %controllers, ptr %group, ptr %name, ptr %first, ptr %second) {
  %path = alloca [1280 x i8]
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %path, i64 1280, ptr @group_file, ptr %root, ptr %controllers, ptr %group, ptr %name)
  %file = call ptr @fopen(ptr %path, ptr @read_only)
  %missing = icmp eq ptr %file, null
  br i1 %missing, label %done, label %read
read:
  call i32 (ptr, ptr, ...) @fscanf(ptr %file, ptr @two_numbers, ptr %first, ptr %second)
  call i32 @fclose(ptr %file)
  br label %done
done:
  ret void
}

; In whole CPUs, or -1 if the group has none.
define internal i64 @quota_of_group(ptr %root, ptr %controllers, ptr %group) {
  %quota_cell = alloca i64
  %period_cell = alloca i64
  %unused = alloca i64
  store i64 0, ptr %quota_cell
  store i64 0, ptr %period_cell
  call void @read_numbers(ptr %root, ptr %controllers, ptr %group, ptr @cpu_max, ptr %quota_cell, ptr %period_cell)
  call void @read_numbers(ptr %root, ptr %controllers, ptr %group, ptr @cfs_quota, ptr %quota_cell, ptr %unused)
  call void @read_numbers(ptr %root, ptr %controllers, ptr %group, ptr @cfs_period, ptr %period_cell, ptr %unused)
  %quota = load i64, ptr %quota_cell
  %period = load i64, ptr %period_cell
  %lesser = call i64 @llvm.smin.i64(i64 %quota, i64 %period)
  %limited = icmp sgt i64 %lesser, 0
  br i1 %limited, label %divide, label %none
divide:
  %less = sub i64 %quota, 1
  %whole = udiv i64 %less, %period
  %cpus = add i64 %whole, 1
  ret i64 %cpus
none:
  ret i64 -1
}

; The least quota of the groups that %memberships lists and of their ancestors, or -1.
define internal i64 @cpu_quota(ptr %memberships, ptr %root) {
entry:
  %line = alloca [1100 x i8]
  %controllers = alloca [64 x i8]
  %group = alloca [1024 x i8]
  %file = call ptr @fopen(ptr %memberships, ptr @read_only)
  %missing = icmp eq ptr %file, null
  br i1 %missing, label %none, label %next_line
none:
  ret i64 -1
next_line:
  %so_far = phi i64 [-1, %entry], [%lower, %look]
  %got = call ptr @fgets(ptr %line, i32 1100, ptr %file)
  %ended = icmp eq ptr %got, null
  br i1 %ended, label %done, label %split
split:
  store i8 0, ptr %controllers
  store i8 0, ptr %group
  call i32 (ptr, ptr, ...) @sscanf(ptr %line, ptr @version_2_line, ptr %group)
  call i32 (ptr, ptr, ...) @sscanf(ptr %line, ptr @version_1_line, ptr %controllers, ptr %group)
  %accounts = call ptr @strstr(ptr %controllers, ptr @cpuacct)  ; often mounted together with cpu
  %is_other = icmp eq ptr %accounts, null
  %other_mount = select i1 %is_other, ptr %controllers, ptr @cpu
  br label %look
look:
  %least = phi i64 [%so_far, %split], [%lower, %ascend]
  %own_mount = call i64 @quota_of_group(ptr %root, ptr %controllers, ptr %group)
  %usual_mount = call i64 @quota_of_group(ptr %root, ptr %other_mount, ptr %group)
  %quota = call i64 @llvm.umin.i64(i64 %own_mount, i64 %usual_mount)
  %lower = call i64 @llvm.umin.i64(i64 %least, i64 %quota)
  %slash = call ptr @strrchr(ptr %group, i32 47)
  %at_root = icmp eq ptr %slash, null
  br i1 %at_root, label %next_line, label %ascend
ascend:
  store i8 0, ptr %slash
  br label %look
done:
  call i32 @fclose(ptr %file)
  ret i64 %so_far
}
