import pytest

import gatework as gw
from gatework.graph import Op, verify
from gatework.graph.primitives import BACKWARD
from gatework.passes.split import split


@pytest.mark.parametrize(("cell", "saved"), [(gw.Elman, 2), (gw.GRU, 4), (gw.LSTM, 6)])
def test_only_gates_and_states_are_saved_and_no_loop_or_product_is_repeated(cell, saved):
    graph = gw.Sequential(3, [cell(4)]).model.graph
    passes = split(graph, ["x", *graph.parameters])
    verify(passes.backward)
    assert len(passes.saved) == saved
    assert {delay.attr.direction for delay in passes.backward.find(Op.DELAY)} == {BACKWARD}
    assert all(product.attr for product in passes.backward.find(Op.PRODUCT))
