"""The builtin dialect."""

from __future__ import annotations

from tilery.ir import Body, Op, Operands, OptionalAttr, Results, Trait
from tilery.syntax import kinds, print_ir


class Module(Op, name="builtin.module"):
    """A container of functions and other symbols. `str(module)` is its text."""

    sym_name = OptionalAttr(kinds.SYMBOL_NAME)
    sym_visibility = OptionalAttr(kinds.STRING)
    body = Body()
    traits = (
        Trait.ISOLATED
        | Trait.NO_TERMINATOR
        | Trait.GRAPH_REGIONS
        | Trait.SYMBOL
        | Trait.SYMBOL_TABLE
        | Trait.AFFINE_SCOPE
    )
    default_dialect = "builtin"
    format = "($sym_name^)? attr-dict-with-keyword $body"

    def verify(self) -> None:
        if self.body.block.args:
            raise self.error("takes no block arguments")
        for name in self.extra_attrs:
            if "." not in name:
                raise self.error(f"can have only attributes with a dialect's prefix, but has '{name}'")

    def __str__(self) -> str:
        return print_ir(self)

    def _repr_html_(self) -> str:
        from tilery.syntax.highlight import highlighted_block

        return highlighted_block(str(self))


class UnrealizedConversionCast(Op, name="builtin.unrealized_conversion_cast"):
    """Stands between values of two type systems while one is being converted to the other."""

    inputs = Operands()
    outputs = Results()
    traits = Trait.PURE
    format = "($inputs^ `:` type($inputs))? `to` type($outputs) attr-dict"

    def verify(self) -> None:
        if not self.outputs:
            raise self.error("needs at least one result")
