"""Recurrence over time that exports as an ONNX loop."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from traj_predictor.networks.layers.basic import is_exporting

Tensors = Sequence[Tensor]
StepResult = tuple[Tensors, Tensors]
"""The next state and the outputs of one step."""


def scan_steps(
    step: Callable[[Tensors, Tensors], StepResult], state: Tensors, inputs: Tensors
) -> StepResult:
    """Call `step(state, step_inputs)` along the first axis of `inputs`.

    Returns the final state and the stacked outputs.
    """
    if is_exporting():
        # An unrolled graph takes several times as long to export and to load.
        from torch._higher_order_ops.scan import scan

        def step_without_aliasing(state: Tensors, inputs: Tensors) -> StepResult:
            state, outputs = step(state, inputs)
            return _clone_tensors(state), _clone_tensors(outputs)

        scanned: StepResult = scan(step_without_aliasing, _clone_tensors(state), list(inputs))
        return scanned
    outputs = []
    for step_inputs in zip(*inputs, strict=True):
        state, output = step(state, step_inputs)
        outputs.append(output)
    return state, [torch.stack(column) for column in zip(*outputs, strict=True)]


def _clone_tensors(tensors: Tensors) -> list[Tensor]:
    return [tensor.clone(memory_format=torch.contiguous_format) for tensor in tensors]
