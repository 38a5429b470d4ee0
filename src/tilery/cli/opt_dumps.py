"""How `tilery opt` prints IR: at the end, and around the passes that its debugging flags choose."""

from __future__ import annotations

import sys

from tilery.cli.opt_flags import Settings
from tilery.ir import Operation, symbol_name
from tilery.syntax import print_ir
from tilery.syntax.op_printer import Brevity


def ir_text(op: Operation, settings: Settings) -> str:
    brevity = Brevity(
        most_elements=settings.number("mlir-elide-elementsattrs-if-larger"),
        most_resource_characters=settings.number("mlir-elide-resource-strings-if-larger"),
        skip_regions=settings.has("mlir-print-skip-regions"),
    )
    if (hex_above := settings.number("mlir-print-elementsattrs-with-hex-if-larger")) is not None:
        brevity = brevity._replace(hex_above=hex_above)
    return print_ir(
        op,
        generic=settings.has("mlir-print-op-generic"),
        local_scope=settings.has("mlir-print-local-scope"),
        debug_info=settings.has("mlir-print-debuginfo"),
        brevity=brevity,
    )


class Dumps:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._on_change = settings.has("mlir-print-ir-after-change")
        self._on_failure = settings.has("mlir-print-ir-after-failure")
        self._text_before = ""

    def before_pass(self, name: str, op: Operation) -> None:
        if self._is_chosen("before", name):
            self._dump(f"Before {name}", op)
        if self._on_change:
            self._text_before = _whole_text(op)

    def after_pass(self, name: str, op: Operation) -> None:
        if self._on_change:
            is_wanted = self._follows(name) and _whole_text(op) != self._text_before
        else:
            is_wanted = self._is_chosen("after", name) and not self._on_failure
        if is_wanted:
            self._dump(f"After {name}", op)

    def after_failure(self, name: str, op: Operation) -> None:
        if self._is_chosen("after", name) or (self._on_failure and self._follows(name)):
            # The custom syntax of an op relies on its being valid.
            generic = self._settings._replace(flags={**self._settings.flags, "mlir-print-op-generic": "true"})
            self._dump(f"After {name} Failed", op, generic)

    def _is_chosen(self, moment: str, name: str) -> bool:
        listed = self._settings.flags.get(f"mlir-print-ir-{moment}", "").split(",")
        return self._settings.has(f"mlir-print-ir-{moment}-all") or name in listed

    def _follows(self, name: str) -> bool:
        """Dumps on change and on failure are for all passes, unless some are listed."""
        return "mlir-print-ir-after" not in self._settings.flags or self._is_chosen("after", name)

    def _dump(self, title: str, op: Operation, settings: Settings | None = None) -> None:
        if self._settings.has("mlir-print-ir-module-scope"):
            name = symbol_name(op)
            title += f" ('{op.name}' operation{'' if name is None else f': @{name}'})"
            *_, op = op, *op.ancestors()
        text = ir_text(op, settings or self._settings)
        print(f"// -----// IR Dump {title} //----- //\n{text}", file=sys.stderr)


def _whole_text(op: Operation) -> str:
    return print_ir(op, generic=True, debug_info=True)
