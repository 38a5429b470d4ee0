"""Steps that call functions, or change their signatures."""

from __future__ import annotations

from tilery import ir
from tilery.dialects import func, transform
from tilery.ir import Operation, Refusal
from tilery.schedule.signatures import check_signature_may_change, note_new_signature
from tilery.schedule.state import State, applies
from tilery.transforms.cleanup import signatures
from tilery.transforms.cleanup.calls import Casts, cast_and_call


def _function_named(name: ir.SymbolRef, user: Operation) -> func.Func:
    function = ir.lookup_symbol(user, name)
    if not isinstance(function, func.Func):
        raise user.refusal(f"there is no function {name}")
    return function


@applies(transform.CastAndCall)
def _cast_and_call(step: transform.CastAndCall, state: State) -> None:
    anchor = state.one_op(step.insertion_point, "insertion point")
    if step.function_name is not None:
        function: Operation = _function_named(step.function_name, anchor)
    else:
        assert step.function is not None
        function = state.one_op(step.function, "function")
    if not isinstance(function, func.Func):
        raise function.refusal(f"it calls a 'func.func', not a '{function.name}'")
    casts = Casts.NONE
    for rule in (op for block in step.body.blocks for op in block):
        if not isinstance(rule, transform.TypeConversionCastShapeDynamicDims):
            raise Refusal(f"'{rule.name}' makes no casts for a call", rule.loc)
        casts = (
            Casts.ANY_SIZES if rule.ignore_dynamic_info or casts is Casts.ANY_SIZES else Casts.LOOSER_CALLEE
        )
    inputs, outputs = (state.values(handle) if handle else [] for handle in (step.inputs, step.outputs))
    if len(set(outputs)) < len(outputs):
        raise Refusal("a value is listed twice among the outputs")
    call = cast_and_call(
        state.rewriter, function, anchor, inputs, outputs, after=step.insert_after, casts=casts
    )
    state.set(step.result, [call])


@applies(transform.ReplaceFuncSignature, transform.DeduplicateFuncArgs)
def _change_signature(step: transform.FunctionRewrite, state: State) -> None:
    module = state.one_op(step.module, "module")
    if not module.has(ir.Trait.SYMBOL_TABLE):
        raise module.refusal(f"it applies to a module, not to '{module.name}'")
    function = _function_named(step.function_name, module)
    check_signature_may_change(state.root, function)
    if isinstance(step, transform.ReplaceFuncSignature):
        if not step.adjust_func_calls and (calls := signatures.calls_of(function)):
            raise calls[0].refusal("this call would no longer fit the function: give 'adjust_func_calls'")
        signatures.reorder_signature(
            state.rewriter, function, step.args_interchange, step.results_interchange
        )
    else:
        signatures.deduplicate_arguments(state.rewriter, function)
    note_new_signature(state.root, function)
    state.set(step.transformed_module, [module])
    state.set(step.transformed_function, [function])
