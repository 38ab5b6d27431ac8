"""Export a PyTorch function or module, compile it, and compare it with eager mode."""

import tvmlite
from support.peers import require

torch = require("torch")


class _Wrapper(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def leaves(value):
    return [leaf for leaf in torch.utils._pytree.tree_leaves(value) if leaf is not None]


def export(function, *inputs, dynamic=False):
    """Return an ExportedProgram. With `dynamic`, each size that torch can leave open is."""
    shapes = torch.export.ShapesCollection()
    for tensor in leaves(inputs):
        if dynamic and isinstance(tensor, torch.Tensor):
            shapes[tensor] = dict.fromkeys(range(tensor.ndim), torch.export.Dim.AUTO)
    return torch.export.export(_Wrapper(function), inputs, dynamic_shapes=shapes if dynamic else None)


def run(model, *inputs):
    """Return the results of a compiled model as a list of tensors."""
    results = model(*(x.detach().contiguous() for x in leaves(inputs) if isinstance(x, torch.Tensor)))
    arrays = results if isinstance(results, tuple) else [results]
    return [torch.from_dlpack(tvmlite.nd.array(array)) for array in arrays]


def assert_same(model, function, *inputs, **tolerances):
    """Compare a compiled model with eager mode: dtypes, shapes and values."""
    results = run(model, *inputs)
    with torch.no_grad():
        eager = leaves(function(*inputs))
    expected = [torch.as_tensor(x, dtype=torch.float64 if isinstance(x, float) else None) for x in eager]
    torch.testing.assert_close(results, expected, equal_nan=True, **tolerances)


def check(function, *inputs, dynamic=False, **tolerances):
    """Compile `function` for `inputs`, compare it with eager mode on them, and return the model."""
    if tolerances:
        tolerances = {"atol": 1e-5, "rtol": 1e-5} | tolerances
    model = tvmlite.compile(export(function, *inputs, dynamic=dynamic))
    assert_same(model, function, *inputs, **tolerances)
    return model
