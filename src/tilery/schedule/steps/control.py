"""Steps that run other steps."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.dialects import pdl, transform
from tilery.ir import Error, Operation, Refusal, Region, Trait, Value, lookup_symbol, plural
from tilery.schedule import State, applies, applies_to_each
from tilery.schedule.handles import Item
from tilery.schedule.pdl_matcher import matches


def _set_all(handles: Sequence[Value], lists: Sequence[Sequence[Item]], state: State) -> None:
    for handle, items in zip(handles, lists):
        state.set(handle, items)


def _clear_all(handles: Sequence[Value], state: State) -> None:
    for handle in handles:
        state.set(handle, ())


def _extend_all(handles: Sequence[Value], lists: Sequence[Sequence[Item]], state: State) -> None:
    for handle, items in zip(handles, lists):
        state.handles.extend(handle, items)


@applies(transform.Sequence)
def sequence(step: transform.Sequence, state: State) -> None:
    mode = step.failure_propagation_mode
    _set_all(step.outputs, state.run_block(step.body.block, state.arguments_of(step), on_refusal=mode), state)


@applies(transform.Include)
def include(step: transform.Include, state: State) -> None:
    body, mode = state.callee(step, step.target).body.block, step.failure_propagation_mode
    arguments = [state.items(handle) for handle in step.values]
    _set_all(step.outputs, state.run_block(body, arguments, on_refusal=mode), state)


@applies(transform.Foreach)
def foreach(step: transform.Foreach, state: State) -> None:
    lists = [state.items(handle) for handle in step.targets]
    if len(set(map(len, lists))) > 1 and not step.with_zip_shortest:
        raise step.refusal(
            f"its handles have different lengths: {', '.join(str(len(each)) for each in lists)}"
        )
    _clear_all(step.outputs, state)
    for row in zip(*lists):
        current = [state.handles.current(item) for item in row]
        if any(item is None for item in current):
            raise step.refusal("an earlier iteration erased the op of this one")
        arguments = [[item] for item in current if item is not None]
        _extend_all(step.outputs, state.run_block(step.body.block, arguments), state)


@applies(transform.Alternatives)
def alternatives(step: transform.Alternatives, state: State) -> None:
    scopes = [state.root] if step.scope is None else state.ops(step.scope)
    for scope in scopes:
        if not scope.has(Trait.ISOLATED):
            problem = step.error("failed: only isolated-from-above ops can be alternative scopes")
            raise problem.note("this is the scope", scope.loc)
    failure = step.refusal("every alternative was refused")
    for i, region in enumerate(step.alternatives):
        backups = [scope.clone() for scope in scopes]
        try:
            _set_all(step.outputs, state.run_block(region.block, [scopes]), state)
        except Refusal as refusal:
            failure.note(f"alternative #{i}: {refusal.message}", refusal.location).notes += refusal.notes
            for scope, backup in zip(scopes, backups):
                if not state.handles.is_alive(scope):
                    raise Error("an alternative erased its scope, which can't be undone", scope.loc) from None
                _restore(scope, backup)
        else:
            for backup in backups:
                backup.erase()
            return
    raise failure


def _restore(scope: Operation, backup: Operation) -> None:
    """Gives the op its former contents. It stays the same op, since it may be the root."""
    discarded = Region(*(block for region in scope.regions for block in list(region.blocks)))
    Operation.create(regions=[discarded]).erase()
    scope.attrs = backup.attrs
    for region, saved in zip(scope.regions, backup.regions):
        for block in list(saved.blocks):
            region.append(block)
    backup.erase()


@applies(transform.TuneAlternatives)
def tuned_alternatives(step: transform.TuneAlternatives, state: State) -> None:
    choices = [step.selected] if step.selected_param is None else state.indices(step.selected_param)
    choice = choices[0] if len(choices) == 1 else None
    if not isinstance(choice, int) or not 0 <= choice < len(step.alternatives):
        raise Error(f"'{step.choice_name}' must select one of {plural(len(step.alternatives), 'region')}")
    _set_all(step.outputs, state.run_block(step.alternatives[choice].block, []), state)


def _match(
    matcher: transform.NamedSequence, arguments: list[list[Item]], state: State
) -> list[list[Item]] | None:
    try:
        with state.matching():
            return state.run_block(matcher.body.block, arguments)
    except Refusal:
        return None


@applies(transform.CollectMatching)
def collect_matching(step: transform.CollectMatching, state: State) -> None:
    matcher = state.callee(step, step.matcher)
    _clear_all(step.outputs, state)
    for op in (op for root in state.ops(step.root) for op in root.walk(post_order=True)):
        yielded = _match(matcher, [[op]], state) or ()
        _check_single(yielded, f"the matcher {step.matcher}", op)
        _extend_all(step.outputs, yielded, state)


def _check_single(yielded: Sequence[Sequence[Item]], source: str, op: Operation) -> None:
    for i, items in enumerate(yielded):
        if len(items) != 1:
            raise op.refusal(f"result #{i} of {source} has {plural(len(items), 'item')}, but must have one")


@applies(transform.ForeachMatch)
def foreach_match(step: transform.ForeachMatch, state: State) -> None:
    pairs = [(state.callee(step, m), state.callee(step, a)) for m, a in zip(step.matchers, step.actions)]
    roots, forwarded = state.ops(step.root), [state.items(handle) for handle in step.forwarded_inputs]
    state.set(step.updated, roots)
    _clear_all(step.forwarded_outputs, state)
    refusals = []
    candidates = [
        op for root in roots for op in root.walk(post_order=True) if step.restrict_root or op is not root
    ]
    for op in candidates:
        if not state.handles.is_alive(op):
            continue
        for matcher, action in pairs:
            if (matched := _match(matcher, [[op], *forwarded], state)) is None:
                continue
            try:
                yielded = state.run_block(action.body.block, matched)
                if not step.flatten_results:
                    _check_single(yielded, f"the action @{action.sym_name}", op)
                _extend_all(step.forwarded_outputs, yielded, state)
            except Refusal as refusal:
                refusals.append(refusal)
            break
    state.set(step.updated, filter(state.handles.is_alive, roots))
    if refusals:
        raise state.joined(refusals)


@applies(transform.WithPDLPatterns)
def with_pdl_patterns(step: transform.WithPDLPatterns, state: State) -> None:
    state.run_block(step.body.block, state.arguments_of(step))


@applies_to_each(transform.PDLMatch)
def pdl_match(step: transform.PDLMatch, root: Operation, state: State) -> list[list[Operation]]:
    pattern = lookup_symbol(step, step.pattern_name)
    if not isinstance(pattern, pdl.Pattern):
        raise Error(f"no enclosing 'transform.with_pdl_patterns' has the pattern {step.pattern_name}")
    return [matches(pattern, root.walk(post_order=True))]
