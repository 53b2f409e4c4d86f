import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from transformers.pytorch_utils import Conv1D

from icl_bench.engine.models import faster_layers

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN")
LAYERS = [nn.Linear, lambda wide, tall: nn.Linear(wide, tall, bias=False), lambda wide, tall: Conv1D(tall, wide)]


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.sampled_from(LAYERS),
    st.lists(st.integers(1, 12), min_size=1, max_size=3),
    st.integers(1, 40),
    st.integers(1, 40),
    st.booleans(),
)
def test_outputs_and_gradients_match_torchs_own(layer, rows, wide, tall, strided):
    torch.manual_seed(0)
    plain = layer(wide, tall)
    inputs, results = torch.randn(*rows, 2 * wide), []
    for model in (plain, faster_layers.through_onednn(copy.deepcopy(plain))):
        source = inputs.clone().requires_grad_()
        output = model(source[..., ::2] if strided else source[..., :wide].contiguous())
        (output.sum() if strided else output.sin().sum()).backward()
        results.append([output, source.grad, *(weight.grad for weight in model.parameters())])
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-4)


def test_other_precisions_and_torchs_switch_bypass_it(monkeypatch):
    calls, real = [], faster_layers.product
    monkeypatch.setattr(faster_layers, "product", lambda *args: calls.append(1) or real(*args))
    layer, inputs = faster_layers.through_onednn(nn.Linear(4, 4)), torch.ones(16, 4)
    with torch.autocast("cpu", torch.bfloat16):
        assert layer(inputs).dtype == torch.bfloat16
    copy.deepcopy(layer).bfloat16()(inputs.bfloat16())
    with monkeypatch.context() as patch:
        patch.setattr(torch.backends.mkldnn, "enabled", False)
        layer(inputs)
    assert not calls
    layer(inputs)
    assert calls
