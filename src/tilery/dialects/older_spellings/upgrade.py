"""What is left to bring up to date once the text has been read."""

from __future__ import annotations

from tilery import ir
from tilery.dialects import linalg, pdl, scf, tensor, transform
from tilery.dialects.builtin import Module
from tilery.dialects.older_spellings.names import RENAMED, TRANSPOSED_MATMULS
from tilery.dialects.older_spellings.payload_forms import FormerReduction, elementwise_kind
from tilery.dialects.older_spellings.step_forms import FormerResults
from tilery.ir import Block, Op, Operation
from tilery.rewrite import Rewriter
from tilery.syntax import kinds

_ENTRY_POINT = "__transform_main"
_SEGMENTS = {"operand_segment_sizes": "operandSegmentSizes", "result_segment_sizes": "resultSegmentSizes"}
_ATTRIBUTES: dict[type[Op], dict[str, str]] = {
    transform.Fuse: {"tile_sizes": "static_tile_sizes", "tile_interchange": "static_tile_interchange"},
    transform.Pad: {"pack_paddings": "nofold_flags", "pad_to_multiple_of": "static_pad_to_multiple_of"},
}


def upgrade(module: Operation) -> None:
    for op in module.walk(Op):
        if isinstance(op, FormerResults):
            Rewriter().replace(op, op.operands)
        elif isinstance(op, linalg.Yield) and isinstance(op.parent_op, tensor.Pad):
            Rewriter().replace(op, tensor.Yield.create(op.operands, loc=op.loc))
        elif isinstance(op, scf.Parallel):
            _gather_reductions(op)
            _upgrade_attributes(op)
        elif isinstance(op, linalg.Map):
            _add_the_output_argument(op)
        elif not op.has(ir.Trait.UNKNOWN):
            _upgrade_attributes(op)
            _upgrade_op_names(op)
    for each in module.walk(Module):
        _name_the_entry_point(each)


def _gather_reductions(loop: scf.Parallel) -> None:
    """Each reduction was an op of its own, and the body ended in an scf.yield."""
    for block in (block for region in loop.regions for block in region.blocks):
        reductions, end = [op for op in block if isinstance(op, FormerReduction)], block.last
        if end is None or end.operands or not (isinstance(end, scf.Yield) or reductions):
            continue
        gathered = scf.Reduce([op.value for op in reductions], [op.body.clone() for op in reductions])
        Rewriter().replace(end, gathered)
        for op in reductions:
            op.erase()


def _add_the_output_argument(op: linalg.Map) -> None:
    """The body of a map had arguments for the inputs alone."""
    for block in (block for region in op.regions for block in region.blocks):
        if len(block.args) == len(op.operands) - 1:
            block.add_arg(op.operands[-1].type.element)


def _upgrade_attributes(op: Op) -> None:
    for old, new in (_SEGMENTS | _ATTRIBUTES.get(type(op), {})).items():
        if old in op.attrs and new in op.schema.inherent and new not in op.attrs:
            value = op.attrs[new] = op.attrs.pop(old)
            if isinstance(value, ir.DenseElements) and value.type.num_elements <= len(op.schema.fields):
                op.attrs[new] = ir.int_array([int(size.value) for size in value.elements()], ir.I32)
    if op.dialect != "transform":
        return
    for field in op.schema.attrs:
        if field.kind is kinds.I64_ARRAY and transform.INTEGERS.accepts(listed := op.attrs.get(field.key)):
            op.attrs[field.key] = ir.int_array(transform.INTEGERS.decode(listed))


def _upgrade_op_names(op: Op) -> None:
    """Steps and patterns refer to payload ops by name."""

    def renamed(name: ir.Attribute) -> ir.Attribute:
        if isinstance(name, ir.ArrayAttr):
            return ir.ArrayAttr(tuple(map(renamed, name.items)))
        return ir.StringAttr(RENAMED.get(name.value, name.value)) if isinstance(name, ir.StringAttr) else name

    if isinstance(op, transform.Match) and "op_attrs" not in op.attrs:
        for name, maps in TRANSPOSED_MATMULS.items():
            if op.attrs.get("ops") is transform.STRINGS.encode([name]):
                op.op_attrs = {"indexing_maps": maps}
    if isinstance(op, transform.Match) and isinstance(wanted := op.attrs.get("op_attrs"), ir.DictAttr):
        entries = dict(wanted.entries)
        if "fun" in entries and "linalg.elemwise_" in str(op.attrs.get("ops")):
            entries["kind"] = elementwise_kind(entries.pop("fun"))
            op.op_attrs = entries
    if isinstance(op, transform.Step | pdl.Operation):
        for key in ("ops", "op_name", "op_names", "opName"):
            if key in op.attrs:
                op.attrs[key] = renamed(op.attrs[key])


def _name_the_entry_point(module: Module) -> None:
    """Wraps a lone top-level sequence in the named sequence that interpreters start from today."""
    members = [op for block in module.body.blocks for op in block]
    tops = [op for op in members if isinstance(op, transform.Sequence | transform.WithPDLPatterns)]
    if len(tops) != 1 or any(ir.symbol_name(op) == _ENTRY_POINT for op in members):
        return
    (top,) = tops
    types = [argument.type for region in top.regions for block in region.blocks for argument in block.args]
    if top.operands or top.results or len(types) != 1:
        return
    block = Block(types)
    entry = transform.NamedSequence(_ENTRY_POINT, ir.FunctionType(tuple(types), ()), body=block)
    rewriter = Rewriter().before(top)
    rewriter.insert(entry)
    rewriter.at_end(block).insert(top)
    rewriter.at_end(block).insert(transform.Yield())
    top.root = block.args[0]
    module.attrs[transform.WITH_NAMED_SEQUENCE] = ir.UNIT
