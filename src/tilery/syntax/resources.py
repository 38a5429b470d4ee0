"""The `{-# ... #-}` section at the end of a file, which holds the data of `dense_resource` attributes."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from tilery.ir.attributes import Resource, bare_or_quoted
from tilery.syntax.attribute_parser import AttributeParser
from tilery.syntax.sources import decoded_blobs

_LONGEST_STAND_IN = 100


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
        resource, start = p.resource(name), p.start
        if p.token == '"':
            raise p.error(f"the resource '{name}' is cut short: its data has no closing quote")
        data = decoded_blobs(p.source).get(p.token) if len(p.token) < _LONGEST_STAND_IN else None
        is_hex = p.advance().startswith('"0x')  # first, so that the token's copy of the digits is freed
        if data is None:
            try:
                data = bytes.fromhex(p.text[start + 3 : p.previous_end - 1]) if is_hex else b""
            except ValueError:
                data = b""
        if len(data) < 4:
            message = f"the resource '{name}' is damaged: expected hex data that starts with an alignment"
            raise p.error(message, start)
        resource.alignment, resource.data = int.from_bytes(data[:4], "little"), memoryview(data)[4:]

    p.expect("{-#")
    if p.token != "#-}":
        p.separated(entries(section))
    p.expect("#-}")


def resources_text(named: Iterable[tuple[str, Resource]], most_characters: int | None = None) -> str:
    blobs = [
        f'      {bare_or_quoted(name)}: "0x{(r.alignment.to_bytes(4, "little") + r.data).hex().upper()}"'
        for name, r in named
        if r.data is not None and (most_characters is None or 2 * len(r.data) + 12 <= most_characters)
    ]
    if not blobs:
        return ""
    return "\n{-#\n  dialect_resources: {\n    builtin: {\n" + ",\n".join(blobs) + "\n    }\n  }\n#-}\n"
