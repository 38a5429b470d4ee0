"""The LLVM IR of the functions that C calls. Each checks its arguments, and passes them to an entry point."""

from __future__ import annotations

from collections.abc import Iterator

from tilery.codegen.abi import Fault, frame_of
from tilery.tools.standalone.interface import Export, Slot, passed


def wrapper(export: Export, faults: list[Fault]) -> str:
    """Adds the faults that it can report."""
    arguments = passed(export.arguments)
    results = passed(export.results)
    parameters = [f"{s.llvm_type} %{s.name}" for s in arguments] + [f"ptr %{s.name}" for s in results]
    size = frame_of(export.signature).size
    lines = ["%call = alloca %Call", f"%frame = alloca [{size} x i64], align 16"]
    lines += [f"%slot{i} = getelementptr i64, ptr %frame, i64 {i}" for i in range(size)]
    for group in export.arguments:
        for slot in group:
            lines.append(f"store {slot.llvm_type} {_operand(slot)}, ptr %slot{slot.word}")
        for slot in reversed(passed([group])):
            lines += _argument_check(export, slot, group, faults)
    for slot in results:
        lines.append(f"%{slot.name}.bad = icmp eq ptr %{slot.name}, null")
        lines += _refusal(export, slot, "is null", "0", faults)
    lines += [
        f"%fine = call i1 @tilery.run(ptr @tilery.{export.symbol}, ptr %frame, ptr %call)",
        "br i1 %fine, label %succeed, label %finish",
        "succeed:",
    ]
    for slot in results:
        lines.append(f"%{slot.name}.value = load {slot.llvm_type}, ptr %slot{slot.word}")
        lines.append(f"store {slot.llvm_type} %{slot.name}.value, ptr %{slot.name}")
        if slot.role == "data":
            lines.append(f"call void @tilery.disown(ptr %{slot.name}.value)")
    lines += [
        "br label %finish",
        "finish:",
        "call void @tilery.free_leftovers(ptr %call)",
        "%status = select i1 %fine, i32 0, i32 1",
        "ret i32 %status",
    ]
    body = "".join(f"{line}\n" if line.endswith(":") else f"  {line}\n" for line in lines)
    return f"define i32 @{export.name}({', '.join(parameters)}) {{\n{body}}}\n"


def _operand(slot: Slot) -> str:
    return f"%{slot.name}" if slot.fixed is None else str(slot.fixed)


def _argument_check(export: Export, slot: Slot, group: list[Slot], faults: list[Fault]) -> Iterator[str]:
    name = slot.name
    if slot.role == "size":
        yield f"%{name}.bad = icmp slt i64 %{name}, 0"
        yield from _refusal(export, slot, "is {0}, but a size can't be negative", f"%{name}", faults)
    elif slot.role == "data":
        yield f"%{name}.null = icmp eq ptr %{name}, null"
        is_bad = f"%{name}.null"
        for size in (each for each in group if each.role == "size"):
            yield f"%{size.name}.some = icmp ne i64 {_operand(size)}, 0"
            yield f"%{size.name}.needed = and i1 {is_bad}, %{size.name}.some"
            is_bad = f"%{size.name}.needed"
        yield f"%{name}.bad = or i1 {is_bad}, false"
        yield from _refusal(export, slot, "is null", "0", faults)


def _refusal(export: Export, slot: Slot, problem: str, value: str, faults: list[Fault]) -> list[str]:
    faults.append(Fault(f"{export.name}: {slot.name} {problem}"))
    return [
        f"br i1 %{slot.name}.bad, label %{slot.name}.refuse, label %{slot.name}.fine",
        f"{slot.name}.refuse:",
        f"call void @tilery.describe(i64 {len(faults) - 1}, i64 {value}, i64 0, i64 0)",
        "ret i32 1",
        f"{slot.name}.fine:",
    ]


def helpers(prefix: str) -> str:
    return f"""define void @{prefix}_free(ptr %result) {{
  call void @tilery.release(ptr %result)
  ret void
}}

define ptr @{prefix}_error() {{
  %message = call ptr @llvm.threadlocal.address.p0(ptr @tilery.message)
  ret ptr %message
}}
"""
