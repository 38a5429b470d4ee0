"""Random structured programs under random schedules: the interpreter against compiled code."""
