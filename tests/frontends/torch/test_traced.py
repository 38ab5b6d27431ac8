"""`relay.frontend.from_pytorch`, on traced and scripted modules, against eager mode."""

import pytest
from support.torch_programs import assert_same, torch

import tvmlite
from tvmlite import relay

nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def imported(script, *inputs, **options):
    infos = [(f"in{position}", x.shape) for position, x in enumerate(inputs)]
    return tvmlite.compile(*relay.frontend.from_pytorch(script, infos, **options))


class Sizes(nn.Module):
    def forward(self, x):
        rows, columns = x.shape
        x += 1
        y = torch.zeros(rows, columns)
        y[:, : columns // 2] = x[:, columns // 2 :]
        parts = []
        for i in range(x.size(0)):
            parts.append(y.view(rows * 2, columns // 2)[i] * i)
        return torch.stack(parts) / columns**0.5


def convolutional():
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.Upsample(scale_factor=2.0)
    return nn.Sequential(*layers, nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(), nn.Linear(4, 2))


@pytest.mark.parametrize("is_traced", [True, False])
@pytest.mark.parametrize(
    ("make", "shape"),
    [(Sizes, (2, 6)), (convolutional, (1, 3, 8, 8)), (lambda: nn.TransformerEncoderLayer(6, 2, 8), (3, 2, 6))],
)
def test_a_module_gives_what_eager_mode_gives(make, shape, is_traced):
    module, x = make().eval(), torch.randn(shape)
    script = torch.jit.trace(module, x.clone(), check_trace=False) if is_traced else torch.jit.script(module)
    assert_same(imported(script, x), module, torch.randn(shape))


def test_weights_are_parameters_and_tuples_stay_tuples():
    module, x, state = nn.LSTM(3, 4), torch.randn(5, 2, 3), (torch.randn(1, 2, 4), torch.randn(1, 2, 4))
    infos = [("x", (x.shape, "float32")), ("state", ((1, 2, 4), (1, 2, 4)))]
    mod, params = relay.frontend.from_pytorch(torch.jit.trace(module, (x, state)), infos)
    assert [param.name_hint for param in mod["main"].params] == ["x", "state", *params]
    assert params.keys() == module.state_dict().keys()
    y, (hidden, cell) = tvmlite.compile(mod, params)(x, state)
    torch.testing.assert_close((torch.tensor(y), (torch.tensor(hidden), torch.tensor(cell))), module(x, state))


def test_an_input_has_the_dtype_of_its_trace():
    module, ids = nn.Embedding(5, 3), torch.tensor([4, 0])
    assert_same(imported(torch.jit.trace(module, ids), ids), module, ids)


class Decides(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 3)

    def forward(self, x):
        y = self.layer(x) if x.sum() > 0 and x.size(0) == 3 else x
        trips = 0
        while y.abs().sum() < 50:
            y = y * 2 + x
            trips += 1
        return y, trips


def test_the_data_decides_branches_and_loops():
    module = Decides()
    model = imported(torch.jit.script(module), x := torch.rand(3))
    for scale in 1, -1, -100:
        assert_same(model, module, x * scale)


def appends(x):
    parts = [x]
    if x.sum() > 0:
        parts.append(x)
    return torch.cat(parts)


def writes(x):
    y = x + 1
    if x.sum() > 0:
        y[0] = 0
    return y


@pytest.mark.parametrize("function", [appends, writes])
def test_a_branch_on_data_cannot_change_what_is_outside(function):
    with pytest.raises(tvmlite.TVMError, match="cannot change an outer list or tensor"):
        imported(torch.jit.script(function), torch.ones(2))


def test_the_data_cannot_decide_the_lengths_of_lists():
    def split(x):
        if x.sum() > 0:
            ones, twos = [x], [x * 2, x * 2]
        else:
            ones, twos = [x, x], [x * 2]
        return torch.cat(ones), torch.cat(twos)

    with pytest.raises(tvmlite.TVMError, match="how many items a list has"):
        imported(torch.jit.script(split), torch.ones(2))


def test_an_autograd_function_is_traced_through():
    class Scaled(torch.autograd.Function):
        @staticmethod
        def forward(context, scale, x):
            return x * scale

    x = torch.randn(3)
    assert_same(imported(torch.jit.trace(lambda x: Scaled.apply(3, x), x), x), lambda x: x * 3, x)


def test_custom_converters_take_the_place_of_operators():
    @torch.library.custom_op("tests::scaled_halves", mutates_args=())
    def scaled_halves(x: torch.Tensor, scale: float) -> tuple[torch.Tensor, torch.Tensor]:
        return x[:2] * scale, x[2:] * scale

    def convert(inputs, dtypes):
        assert dtypes == ["float32", "float32"]
        return relay.split(inputs[0] * relay.const(inputs[1]), 2)

    x = torch.randn(4)
    script = torch.jit.trace(lambda x: torch.sub(*scaled_halves(x, 3.0)).relu(), x)
    table = {"tests::scaled_halves": convert, "aten::relu": lambda inputs, dtypes: relay.abs(inputs[0])}
    assert_same(imported(script, x, custom_convert_map=table), lambda x: (3 * x[:2] - 3 * x[2:]).abs(), x)
    with pytest.raises(tvmlite.TVMError, match="scaled_halves"):
        imported(script, x)


@pytest.mark.parametrize(
    ("infos", "text"),
    [
        ({"x": (2, 3)}, "must be a list of"),
        ([], r"has 0 inputs, but the module takes \(input\)"),
        ([("x", (-1, 3))], "needs a shape of fixed sizes"),
        ([("weight", (2, 3))], "the name of a weight"),
        ([("x", (2, 4))], "torch cannot trace the module on these inputs"),
        ([("x", (2, 3))], r"updates its own tensors: call eval\(\)"),
    ],
)
def test_bad_input_is_refused(infos, text):
    with pytest.raises(tvmlite.TVMError, match=text):
        relay.frontend.from_pytorch(torch.jit.trace(nn.BatchNorm1d(3), torch.randn(2, 3)), infos)


def test_a_plain_module_is_refused():
    with pytest.raises(tvmlite.TVMError, match=r"takes the result of torch\.jit\.trace or script, got ReLU"):
        relay.frontend.from_pytorch(nn.ReLU(), [("x", (1,))])
