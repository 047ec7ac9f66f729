"""The ops as `torch.library` knows them: schemas, shapes for tracing, and autograd.

Each op takes the fields of a `Problem` in order, and checks them before any kernel runs.
"""

from typing import Any

import torch
from torch import Tensor

from . import passes
from .backends import kernels_for
from .modes import are_plain
from .passes import Wanted
from .problem import Problem, check_operand, is_channels_last

_GEOMETRY = "Tensor coordinates, Tensor? basis, SymInt height, SymInt width"
_FUSE = (
    f"Tensor features, {_GEOMETRY}, Tensor? scores, Tensor? weights, Tensor? view_mask, "
    "SymInt noise_views, str reduce, str source, str mode, str padding, bool align_corners, "
    "bool contiguous, str backend"
)
_SELECT = f"Tensor scores, {_GEOMETRY}, Tensor? view_mask, str backend"
_FEATURES, _COORDINATES, _BASIS, _SCORES, _WEIGHTS = map(
    Problem._fields.index, ("features", "coordinates", "basis", "scores", "weights")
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
    *operands, backend, channels_last, needs = arguments
    wanted = Wanted(*needs)
    problem = Problem(*operands).check()
    features = problem.features
    check_operand(
        "grad", grad, "of the output", problem.out_shape, [features.dtype], features.device
    )
    expected = passes.winner_shape(problem, training=True)
    check_operand("winner", winner, "[..., h, w, C]", expected, [torch.uint8], features.device)
    _check_differentiable(problem, wanted.coordinates)
    if traced:
        return passes.gradient_results(problem, channels_last, wanted)
    kernels = kernels_for(backend, grad.device)
    return passes.fuse_backward(kernels, problem, grad, winner, channels_last, wanted)


def _check_differentiable(problem: Problem, for_coordinates: bool) -> None:
    if for_coordinates and not problem.is_tabled:  # dispatch.py could not tell that it had to table
        raise RuntimeError(
            "cameras, a ground grid or M need a gradient, but did not when this call was traced or "
            'mapped; trace it with requires_grad set on them, or use backend="reference"'
        )


def _select(traced: bool, *arguments: Any) -> Tensor:
    *operands, backend = arguments
    problem = Problem.of_selection(*operands).check()
    if traced:
        return problem.features.new_empty(problem.pair_shape)
    return passes.select(kernels_for(backend, problem.features.device), problem)


def _select_backward(traced: bool, grad: Tensor, *arguments: Any) -> tuple[Tensor, Tensor]:
    *operands, backend, for_coordinates = arguments
    problem, scores = Problem.of_selection(*operands).check(), operands[0]
    check_operand("grad", grad, "of the output", problem.pair_shape, [scores.dtype], scores.device)
    _check_differentiable(problem, for_coordinates)
    if traced:
        return passes.gradient_results(problem, False, Wanted(False, True, for_coordinates))[1:]
    kernels = kernels_for(backend, grad.device)
    return passes.select_backward(kernels, problem, grad, for_coordinates)


fuse = _define("fuse", f"({_FUSE}, bool training) -> (Tensor, Tensor)", _fuse)
fuse_backward = _define(
    "fuse_backward",
    f"(Tensor grad, Tensor winner, {_FUSE}, bool channels_last, bool[3] wanted) "
    "-> (Tensor, Tensor, Tensor)",
    _fuse_backward,
)
select = _define("select", f"({_SELECT}) -> Tensor", _select)
select_backward = _define(
    "select_backward",
    f"(Tensor grad, {_SELECT}, bool for_coordinates) -> (Tensor, Tensor)",
    _select_backward,
)


def _backward(op: Any, run: Any, *arguments: Any) -> Any:
    """Grad mode is on only if a second derivative may be wanted, which the registered op tracks."""
    if torch.is_grad_enabled() or not are_plain(arguments):
        return op(*arguments)
    return run(False, *arguments)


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


def requires_grad(*tensors: Tensor | None) -> bool:
    return any(tensor is not None and tensor.requires_grad for tensor in tensors)


def _prepare_fuse(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    *operands, backend, training = inputs
    problem = Problem(*operands)
    features = problem.features
    ctx.channels_last = is_channels_last(features)
    ctx.wanted = Wanted(
        features.requires_grad,
        requires_grad(problem.scores, problem.weights),
        requires_grad(problem.coordinates, problem.basis),
    )
    # Callers cannot tell that a backward pass will come under vmap, or when exporting.
    ctx.lacks_winner = problem.reduce == "max" and not training
    if not (ctx.wanted.weighting or ctx.wanted.coordinates or ctx.lacks_winner):
        features = features.new_empty(()).expand(features.shape)  # let the real ones be freed
    ctx.set_materialize_grads(False)
    _save(ctx, (output[1], features, *operands[1:], backend))


def _differentiate_fuse(ctx: Any, grad: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
    needs = ctx.needs_input_grad
    if grad is None:
        return (None,) * len(needs)
    winner, *arguments = _saved(ctx)
    if ctx.lacks_winner:
        winner = fuse(*arguments, True)[1]
    of_features, of_weighting, of_coordinates = _backward(
        fuse_backward, _fuse_backward, grad, winner, *arguments, ctx.channels_last, ctx.wanted
    )
    results = {
        _FEATURES: of_features,
        _COORDINATES: of_coordinates,
        _SCORES: of_weighting,
        _WEIGHTS: of_weighting,
    }
    return tuple(results[index] if needed else None for index, needed in enumerate(needs))


def _prepare_select(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.for_coordinates = requires_grad(inputs[_COORDINATES], inputs[_BASIS])
    _save(ctx, inputs)


def _differentiate_select(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    of_scores, of_coordinates = _backward(
        select_backward, _select_backward, grad, *_saved(ctx), ctx.for_coordinates
    )
    others = [None] * (len(ctx.settings) - 2)
    return of_scores, of_coordinates if ctx.for_coordinates else None, *others


def _prepare_fuse_backward(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    _, _, *operands, backend, _, wanted = inputs
    ctx.is_linear = Problem(*operands).reduce != "max" and not any(wanted[1:])
    _save(ctx, (*operands[1:], backend) if ctx.is_linear else ())


def _differentiate_fuse_backward(ctx: Any, of_features: Tensor, *_: Tensor) -> Any:
    """Where `fuse` is linear in all that needs a gradient, it is the adjoint of its own adjoint."""
    if not ctx.is_linear:
        _refuse_second_derivative(ctx)
    return fuse(of_features, *_saved(ctx), False)[0], *[None] * (len(ctx.needs_input_grad) - 1)


def _refuse_second_derivative(ctx: Any, *grads: Tensor) -> None:
    raise RuntimeError(
        "cvcs_fast kernels have no second derivative through a maximum, or when scores, weights "
        'or geometry need gradients; use backend="reference"'
    )


def _eager(name: str, run: Any, prepare: Any, differentiate: Any) -> Any:
    """An op for plain tensors, less the tens of microseconds that torch spends on its schema."""

    def forward(ctx: Any, *inputs: Any) -> Any:
        output = run(False, *inputs)
        prepare(ctx, inputs, output)
        return output

    methods = {"forward": staticmethod(forward), "backward": staticmethod(differentiate)}
    function: Any = type(name, (torch.autograd.Function,), methods)
    return lambda tracked, *inputs: function.apply(*inputs) if tracked else run(False, *inputs)


eager_fuse = _eager("Fuse", _fuse, _prepare_fuse, _differentiate_fuse)
eager_select = _eager("Select", _select, _prepare_select, _differentiate_select)

torch.library.register_autograd(
    fuse, _differentiate_fuse, setup_context=_prepare_fuse, lib=_library
)
torch.library.register_autograd(
    select,
    _differentiate_select,
    setup_context=_prepare_select,
    lib=_library,
)
torch.library.register_autograd(
    fuse_backward, _differentiate_fuse_backward, setup_context=_prepare_fuse_backward, lib=_library
)
torch.library.register_autograd(select_backward, _refuse_second_derivative, lib=_library)
