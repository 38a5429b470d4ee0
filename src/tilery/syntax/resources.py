"""The `{-# ... #-}` section at the end of a file, which holds the data of `dense_resource` attributes."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from tilery.ir.attributes import Resource, bare_or_quoted
from tilery.syntax.attribute_parser import AttributeParser


def parse_resources(p: AttributeParser) -> None:
    def entries(value: Callable[[str], object]) -> Callable[[], object]:
        def entry() -> object:
            name = p.name()
            p.expect(":")
            return value(name)

        return entry

    def section(name: str) -> None:
        if name not in ("dialect_resources", "external_resources"):
            raise p.error(f"unknown section '{name}'; expected dialect_resources or external_resources")
        p.delimited("{}", entries(group))

    def group(owner: str) -> None:
        p.delimited("{}", entries(blob if owner == "builtin" else lambda name: p.attribute()))

    def blob(name: str) -> None:
        resource = p.resource(name)
        try:
            data = bytes.fromhex(p.token[3:-1]) if p.token.startswith('"0x') else b""
        except ValueError:
            data = b""
        if len(data) < 4:
            raise p.error(
                f"the resource '{name}' is damaged: expected hex data that starts with an alignment"
            )
        resource.alignment, resource.data = int.from_bytes(data[:4], "little"), memoryview(data)[4:]
        p.advance()

    p.expect("{-#")
    if p.token != "#-}":
        p.separated(entries(section))
    p.expect("#-}")


def resources_text(named: Iterable[tuple[str, Resource]]) -> str:
    blobs = [
        f'      {bare_or_quoted(name)}: "0x{(r.alignment.to_bytes(4, "little") + r.data).hex().upper()}"'
        for name, r in named
        if r.data is not None
    ]
    if not blobs:
        return ""
    return "\n{-#\n  dialect_resources: {\n    builtin: {\n" + ",\n".join(blobs) + "\n    }\n  }\n#-}\n"
