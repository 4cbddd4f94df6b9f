"""`torch.nn`'s recurrent modules with another `forward`. Their arguments and parameters are inherited."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from gatework.backends import Batch
from gatework.torch.equations import layer, state_widths
from gatework.torch.operator import suits_kernels


class _Compiled(nn.RNNBase):
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(self, input: Any, hx: Any = None) -> Any:
        """The output at every step and the final state, as the `torch.nn` module of this name gives them."""
        weights = [weight for cell in self.all_weights for weight in cell]
        states = [] if hx is None else list(hx) if self.mode == "LSTM" else [hx]
        if not self._accepts(input, states, weights):  # PyTorch has its own kernel for it, or its own error
            return super().forward(input, hx)
        y: Any
        if isinstance(input, PackedSequence):
            y, ends = self._packed(input, states, weights)
        elif input.dim() == 2:
            y, ends = self._layers(input[:, None], [state[:, None] for state in states], weights)
            y, ends = y[:, 0], [end[:, 0] for end in ends]
        elif self.batch_first:
            y, ends = self._layers(input.transpose(0, 1), states, weights)
            y = y.transpose(0, 1)
        else:
            y, ends = self._layers(input, states, weights)
        return y, tuple(ends) if self.mode == "LSTM" else ends[0]

    def _accepts(self, input: Any, states: Sequence[Tensor], weights: Sequence[Tensor]) -> bool:
        """Whether the tensors suit the kernels, and have the right shapes."""
        packed = isinstance(input, PackedSequence)
        x = input.data if packed else input
        if not suits_kernels([x, *states, *weights]) or x.dim() not in ((2,) if packed else (2, 3)):
            return False
        if x.shape[-1] != self.input_size or not x.numel():
            return False
        if not states:
            return True
        if packed:
            rows = [int(input.batch_sizes[0])]
        else:
            rows = [x.shape[0 if self.batch_first else 1]] if x.dim() == 3 else []
        cells = self.num_layers * (1 + self.bidirectional)
        widths = state_widths(self.mode, self.hidden_size, self.proj_size)
        return [state.shape for state in states] == [(cells, *rows, width) for width in widths]

    def _packed(
        self, input: PackedSequence, states: Sequence[Tensor], weights: Sequence[Tensor]
    ) -> tuple[PackedSequence, list[Tensor]]:
        data, sizes, order, original_order = input
        real = torch.arange(int(sizes[0])) < sizes[:, None]
        places = real.flatten().nonzero()[:, 0]
        x = data.new_zeros(real.numel(), self.input_size).index_copy_(0, places, data).view(*real.shape, -1)
        states = states if order is None else [state[:, order] for state in states]
        y, ends = self._layers(x, states, weights, real.sum(0).numpy())
        ends = ends if original_order is None else [end[:, original_order] for end in ends]
        return PackedSequence(y.flatten(0, 1).index_select(0, places), sizes, order, original_order), ends

    def _layers(
        self, x: Tensor, states: Sequence[Tensor], weights: Sequence[Tensor], lengths: Any = None
    ) -> tuple[Tensor, list[Tensor]]:
        """Time is x's first axis."""
        batch, directions = Batch(x.shape[1], x.shape[0], lengths), 1 + self.bidirectional
        options = self.hidden_size, self.proj_size, self.bias, directions, bool(states)
        count = len(weights) // self.num_layers
        ends: list[Tensor] = []
        for index in range(self.num_layers):
            if index:
                x = nn.functional.dropout(x, self.dropout, self.training)
            starts = [state[index * directions + way] for way in range(directions) for state in states]
            operator = layer(self.mode, x.shape[2], *options)
            x, *finals = operator(batch, x, *starts, *weights[index * count : (index + 1) * count])
            ends += finals
        kinds = len(finals) // directions
        return x, [torch.stack(ends[kind::kinds]) for kind in range(kinds)]


class RNN(_Compiled, nn.RNN):
    """Stands in for `torch.nn.RNN`: the same arguments, results, gradients and `state_dict`."""


class GRU(_Compiled, nn.GRU):
    """Stands in for `torch.nn.GRU`: the same arguments, results, gradients and `state_dict`."""


class LSTM(_Compiled, nn.LSTM):
    """Stands in for `torch.nn.LSTM`: the same arguments, results, gradients and `state_dict`."""
