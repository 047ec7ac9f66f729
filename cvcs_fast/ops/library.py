"""The ops as `torch.library` knows them: schemas, shapes for tracing, and autograd.

Each op takes the fields of a `Problem` in order, and checks them before any kernel runs.
"""

from typing import Any

import torch
from torch import Tensor

from . import passes
from .backends import kernels_for
from .problem import Problem, check_operand, is_channels_last

_GEOMETRY = "Tensor cameras, Tensor basis, SymInt height, SymInt width"
_FUSE = (
    f"Tensor features, {_GEOMETRY}, Tensor? scores, Tensor? weights, Tensor? view_mask, "
    "SymInt noise_views, str reduce, str backend"
)
_SELECT = f"Tensor scores, {_GEOMETRY}, Tensor? view_mask, str backend"
_FEATURES, _SCORES, _WEIGHTS, _REDUCE = map(
    Problem._fields.index, ("features", "scores", "weights", "reduce")
)

_library = torch.library.Library("cvcs_fast", "DEF")


def _define(name: str, schema: str, run: Any) -> Any:
    """Registers `run(traced, *arguments)`, which only allocates its results when `traced`."""
    # Not `custom_op`: its first call imports the compiler stack, which takes seconds.
    _library.define(
        name + schema, tags=(torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides)
    )
    _library.impl(name, lambda *arguments: run(False, *arguments), "CompositeExplicitAutograd")
    op = getattr(torch.ops.cvcs_fast, name).default
    torch.library.register_fake(op, lambda *arguments: run(True, *arguments), lib=_library)
    return op


def _fuse(traced: bool, *arguments: Any) -> tuple[Tensor, Tensor]:
    *operands, backend, training = arguments
    problem = Problem(*operands).check()
    out, winner = passes.fuse_results(problem, training)
    if not traced:
        passes.fuse(kernels_for(backend, out.device), problem, out, winner)
    return out, winner


def _fuse_backward(traced: bool, grad: Tensor, winner: Tensor, *arguments: Any) -> Any:
    *operands, backend, channels_last, for_features, for_weighting = arguments
    problem = Problem(*operands).check()
    features = problem.features
    check_operand(
        "grad", grad, "of the output", problem.out_shape, [features.dtype], features.device
    )
    expected = passes.winner_shape(problem, training=True)
    check_operand("winner", winner, "[..., h, w, C]", expected, [torch.uint8], features.device)
    if traced:
        return passes.gradient_results(problem, channels_last, for_features, for_weighting)
    kernels = kernels_for(backend, grad.device)
    return passes.fuse_backward(
        kernels, problem, grad, winner, channels_last, for_features, for_weighting
    )


def _select(traced: bool, *arguments: Any) -> Tensor:
    *operands, backend = arguments
    problem = Problem.of_selection(*operands).check()
    if traced:
        return problem.features.new_empty(problem.pair_shape)
    return passes.select(kernels_for(backend, problem.features.device), problem)


def _select_backward(traced: bool, grad: Tensor, *arguments: Any) -> Tensor:
    *operands, backend = arguments
    problem, scores = Problem.of_selection(*operands).check(), operands[0]
    check_operand("grad", grad, "of the output", problem.pair_shape, [scores.dtype], scores.device)
    if traced:
        return scores.new_empty(scores.shape)
    return passes.select_backward(kernels_for(backend, grad.device), problem, grad)


fuse = _define("fuse", f"({_FUSE}, bool training) -> (Tensor, Tensor)", _fuse)
fuse_backward = _define(
    "fuse_backward",
    f"(Tensor grad, Tensor winner, {_FUSE}, bool channels_last, bool for_features, "
    "bool for_weighting) -> (Tensor, Tensor)",
    _fuse_backward,
)
select = _define("select", f"({_SELECT}) -> Tensor", _select)
select_backward = _define(
    "select_backward", f"(Tensor grad, {_SELECT}) -> Tensor", _select_backward
)


def _save(ctx: Any, arguments: tuple[Any, ...]) -> None:
    tensors = [item if isinstance(item, Tensor) else None for item in arguments]
    # A rig that was first moved during validation holds inference tensors, which cannot be saved.
    ctx.save_for_backward(
        *(t.clone() if t is not None and t.is_inference() else t for t in tensors)
    )
    ctx.settings = [None if isinstance(item, Tensor) else item for item in arguments]


def _saved(ctx: Any) -> list[Any]:
    pairs = zip(ctx.saved_tensors, ctx.settings, strict=True)
    return [setting if tensor is None else tensor for tensor, setting in pairs]


def _prepare_fuse(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    features = inputs[_FEATURES]
    ctx.channels_last = is_channels_last(features)
    ctx.for_weighting = any(
        inputs[index] is not None and inputs[index].requires_grad for index in (_SCORES, _WEIGHTS)
    )
    # Callers cannot tell that a backward pass will come under vmap, or when exporting.
    ctx.lacks_winner = inputs[_REDUCE] == "max" and not inputs[-1]
    if not (ctx.for_weighting or ctx.lacks_winner):  # only their shape matters: let them be freed
        features = features.new_empty(()).expand(features.shape)
    ctx.set_materialize_grads(False)
    _save(ctx, (output[1], features, *inputs[1:-1]))


def _differentiate_fuse(ctx: Any, grad: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
    wanted = ctx.needs_input_grad
    grads: list[Tensor | None] = [None] * len(wanted)
    if grad is not None:
        settings = ctx.channels_last, wanted[_FEATURES], ctx.for_weighting
        winner, *arguments = _saved(ctx)
        if ctx.lacks_winner:
            winner = fuse(*arguments, True)[1]
        of_features, of_weighting = fuse_backward(grad, winner, *arguments, *settings)
        results = {_FEATURES: of_features, _SCORES: of_weighting, _WEIGHTS: of_weighting}
        grads = [results[index] if wanted[index] else None for index in range(len(wanted))]
    return tuple(grads)


def _differentiate_select(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return select_backward(grad, *_saved(ctx)), *[None] * (len(ctx.settings) - 1)


def _refuse_second_derivative(ctx: Any, *grads: Tensor) -> None:
    raise RuntimeError('cvcs_fast kernels have no second derivative; use backend="reference"')


torch.library.register_autograd(
    fuse, _differentiate_fuse, setup_context=_prepare_fuse, lib=_library
)
torch.library.register_autograd(
    select,
    _differentiate_select,
    setup_context=lambda ctx, inputs, output: _save(ctx, inputs),
    lib=_library,
)
for _op in fuse_backward, select_backward:
    torch.library.register_autograd(_op, _refuse_second_derivative, lib=_library)
