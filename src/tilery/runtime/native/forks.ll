; What a child does first. Of its parent's threads, it has only the one that forked.

define void @tilery_after_fork() {
  call void @reset_memory()
  store i1 false, ptr @has_sweeper
  call void @reset_threads()
  call void @reset_turns()
  ret void
}
