"""Makes a step of any class from Python values, by the fields that the class declares."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from tilery.dialects import transform
from tilery.ir import DYNAMIC, Attribute, Block, Error, Op, Type, Value, suggestion
from tilery.ir.fields import RegionField, ValueField
from tilery.schedule.builder import regions
from tilery.schedule.builder.caller import caller_location
from tilery.schedule.builder.knobs import Knob, knobs_in, substituted
from tilery.schedule.builder.recorder import Recorder
from tilery.schedule.builder.values import as_attribute, as_type, declared_op, encoded, op_names

_MOST_VARIANTS = 256  # of one step, for the knobs that it takes as attributes

# For the steps whose regions list descriptors: what one is called, and the start of its name.
_DESCRIPTORS: dict[type[Op], tuple[str, str]] = {
    transform.ApplyPatterns: ("set of patterns", "transform.apply_patterns."),
    transform.ApplyConversionPatterns: ("conversion", "transform.apply_conversion_patterns."),
    transform.CastAndCall: ("type conversion", "transform.type_conversion."),
}


class Wanted(NamedTuple):
    """What a step's declaration leaves open."""

    length: int = 1  # of its variadic or optional results
    type: object = None  # of the results that can have it
    marks: Mapping[str, Attribute] = {}


def record(recorder: Recorder, step_class: type[Op], fields: dict[str, Any], wanted: Wanted) -> list[Value]:
    """Adds the step, and returns its results."""
    with recorder.transaction():
        _check_names(step_class, fields)
        fields = _with_dynamic_sizes(step_class, fields)
        schema = step_class.schema
        attributes = tuple(fields.get(field.name) for field in (*schema.attrs, *schema.regions))
        knobs = list(dict.fromkeys(knobs_in(attributes)))
        if not knobs:
            return _add(recorder, step_class, fields, wanted)
        if math.prod(len(knob.options) for knob in knobs) > _MOST_VARIANTS:
            raise Error(f"the knobs of this step have more than {_MOST_VARIANTS} combinations")

        def variant(option: object) -> list[Value]:
            return record(recorder, step_class, substituted(fields, knobs[0], option), wanted)

        return switch(recorder, knobs[0], variant)


def switch(recorder: Recorder, knob: Knob, write: Callable[[Any], Sequence[Value]]) -> list[Value]:
    """Adds a region for each of the knob's options, with the steps that `write(option)` adds."""
    bodies = tuple(regions.Steps(knob.name, partial(write, option)) for option in knob.options)
    fields = {"choice_name": knob.name, "selected": 0, "alternatives": bodies}
    marks = {transform.OPTIONS_OF_REGIONS: as_attribute(knob.options)}
    return record(recorder, transform.TuneAlternatives, fields, Wanted(marks=marks))


def _check_names(op_class: type[Op], fields: Mapping[str, object]) -> None:
    schema = op_class.schema
    for name in fields:
        if name not in schema.positional:
            known = [each for each in schema.positional if each not in fields]
            hint = suggestion(name, known) or f"; it has {', '.join(known) or 'none'}"
            raise Error(f"'{op_class.name}' has no option '{name}'{hint}")


def _with_dynamic_sizes(step_class: type[Op], given: dict[str, Any]) -> dict[str, Any]:
    """Handles and knobs among the sizes of `static_x` become the operands `x` or `dynamic_x`."""
    fields = dict(given)
    for operand in step_class.schema.operands:
        name = f"static_{operand.name.removeprefix('dynamic_')}"
        if name not in given or operand.name in given:
            continue
        sizes, is_dynamic = given[name], partial(_is_dynamic_size, operand)
        if isinstance(sizes, tuple):
            fields[operand.name] = tuple(filter(is_dynamic, sizes))
            fields[name] = tuple(DYNAMIC if is_dynamic(size) else size for size in sizes)
        elif is_dynamic(sizes) and not operand.variadic:
            fields[operand.name], fields[name] = sizes, DYNAMIC
    return fields


def _is_dynamic_size(operand: ValueField, size: object) -> bool:
    if isinstance(size, Knob):
        return operand.constraint.accepts(transform.ANY_PARAM) and all(type(n) is int for n in size.options)
    return isinstance(size, Value)


def _add(recorder: Recorder, step_class: type[Op], fields: dict[str, Any], wanted: Wanted) -> list[Value]:
    schema, fields = step_class.schema, dict(fields)
    for operand in schema.operands:
        given = fields.get(operand.name)
        items = given if isinstance(given, tuple) else () if given is None else (given,)
        fields[operand.name] = [_operand(recorder, operand, item) for item in items]
    passed_on = regions.define_callees(recorder, step_class, fields)
    operands = [handle for operand in schema.operands for handle in fields[operand.name]]
    for result in schema.results:
        if result.variadic and passed_on is not None:
            fields[result.name] = passed_on
        elif not (result.like or result.default_rule):
            count = wanted.length if result.variadic or result.optional else 1
            fields[result.name] = [_result_type(result, wanted, operands)] * count
    with_steps: list[tuple[RegionField, object]] = []
    for region in schema.regions:
        given = fields.pop(region.name, None)
        if step_class in _DESCRIPTORS:
            if given or 0 not in (region.blocks or ()):
                fields[region.name] = _descriptors(step_class, given or ())
        elif step_class is transform.Replace:
            regions.fill_with_text(fields.setdefault(region.name, Block()), given)
        else:
            with_steps.append((region, given))
    recorder.place(step := _build(step_class, fields, wanted.marks))
    results = list(step.results)
    for region, given in with_steps:
        step, results = regions.fill_with_steps(recorder, step, region, given)
    recorder.accept(step)
    return results


def _operand(recorder: Recorder, field: ValueField, given: object) -> Value:
    if isinstance(given, Value):
        recorder.check_usable(given)
        if field.constraint.accepts(given.type):
            return given
        return regions.cast(recorder, given, _handle_type(field))  # some steps need a type that names the ops
    if not field.constraint.accepts(transform.ANY_PARAM):
        raise Error(f"expected a handle for {field.name}, but got {given!r}")
    if isinstance(given, Knob):
        options = {"knob_name": given.name, "options": given.options, "selected": given.options[0]}
        return _add(recorder, transform.Knob, options, Wanted())[0]
    return _add(recorder, transform.ParamConstant, {"value": given}, Wanted())[0]


def _handle_type(field: ValueField) -> Type:
    general = (transform.ANY_OP, transform.ANY_VALUE, transform.ANY_PARAM)
    candidates = chain(general, map(transform.OperationType, op_names()))
    return field.fixed_type or next(filter(field.constraint.accepts, candidates))


def _result_type(field: ValueField, wanted: Wanted, operands: Sequence[Value]) -> Type:
    if wanted.type is not None:
        return as_type(wanted.type)
    return operands[0].type if field.constraint is transform.HANDLES and operands else _handle_type(field)


def _descriptors(step_class: type[Op], given: object) -> Block:
    """Each is a name, or a pair of a name and a dict of options."""
    what, prefix = _DESCRIPTORS[step_class]
    block = Block()
    for item in given if isinstance(given, tuple) else (given,):
        is_pair = isinstance(item, tuple) and len(item) == 2 and isinstance(item[1], dict)
        name, options = item if is_pair else (item, {})
        descriptor_class = declared_op(name, transform.Descriptor, what, prefix)
        _check_names(descriptor_class, options)
        block.insert(_build(descriptor_class, dict(options), {})).loc = caller_location()
    return block


def _build(op_class: type[Op], fields: dict[str, Any], marks: Mapping[str, Attribute]) -> Op:
    for field in op_class.schema.attrs:
        if field.name in fields:
            fields[field.name] = encoded(op_class, field, fields[field.name])
    try:
        return op_class(**fields, attrs=dict(marks))
    except TypeError as error:
        raise Error(f"'{op_class.name}' can't be built: {error}") from None
