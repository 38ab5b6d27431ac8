"""PyTorch's views, indexing and sorting, against eager mode."""

import pytest
from numpy import s_
from support.torch_programs import assert_same, check, export, run, torch

import tvmlite
from tvmlite.error import TVMError

aten, functional = torch.ops.aten, torch.nn.functional
both_ways = pytest.mark.parametrize("dynamic", [False, True])


def sample(*shape, dtype=torch.float32):
    generator = torch.Generator().manual_seed(sum(shape))
    values = torch.randn(shape, generator=generator)
    return values > 0 if dtype is torch.bool else (values * 9).to(dtype)


def assigned(x, subscript, values):
    x = x.clone()
    x[subscript] = values
    return x


def views(x):
    return [
        *(x.permute(2, 0, -2).reshape(-1, x.shape[1]), x[0].t(), x[:, :1].expand(2, -1, 3, -1), x[:, None, -1]),
        *(x[1:, ::2, -3:-1], x[:, 9:], x[..., x.shape[0] - 2], x.flip(0, -1), x.repeat(2, 1, 2, 1), x.roll(2, 1)),
        *(x.unfold(1, 2, 2), x.diagonal(1, 2, 0), x.diagonal(-1, 1, 2), x.triu(1), x.tril(-1), x.view(torch.int32)),
        *(x.split([1, x.shape[1] - 1], 1), torch.cat([x, x.new_zeros(0), x[:, 1:].long()], -2), torch.stack([x, x], 2)),
        *(functional.pad(x, (1, -1, 0, 2), value=3), functional.pad(x, (2, 1), "reflect")),
        *(functional.pad(x, (2, -1, 1, 1), "replicate"), functional.pad(x, (1, 2), "circular")),
        *(assigned(x, s_[:, 1:], 2), assigned(x, s_[..., 1::2], 3), assigned(x, -1, 4)),
        x.diagonal_scatter(-x.diagonal(1, 0, 2), 1, 0, 2),
    ]


def subscripts(x, i, j):
    cases = [s_[i], s_[:, j], s_[i, j], s_[:, i, j], s_[i, :, j], s_[:, i, :, j], s_[j, i, j]]
    return [(x[case], assigned(x, case, -x[case]), assigned(x, case, 7)) for case in cases]


def masks(x, mask):
    return [
        *(x[mask], x[:, mask[0]], x.nonzero(), x.masked_select(mask), assigned(x, mask, 1)),
        *(assigned(x, mask, -x[mask]), assigned(x, s_[:, mask[0]], 2), x.masked_scatter(mask, x.flip(0))),
        x.index_put((mask,), x[0, 0], accumulate=True),
    ]


def scatters(x, index):
    reduced = [
        x.scatter_reduce(1, index, -x, reduction, include_self=include_self)
        for reduction in ("sum", "prod", "mean", "amin", "amax")
        for include_self in (False, True)
    ]
    row = index[0]
    return [
        *(reduced, x.gather(1, index), x.scatter(1, index, 5), x.scatter_add(-1, index, x), x.index_select(1, row)),
        *(x.index_add(1, row, x[:, row], alpha=2), x.index_fill(1, row, 1), x.take(index)),
    ]


def sorts(x):
    values = x.sort()[0], x.topk(2)[0], x.kthvalue(2)[0]
    return x.sort(stable=True, dim=0), x.sort(stable=True, descending=True), values


def strided(x):
    rows, columns = x.shape
    turned = x.t() * 2
    return [
        *(x.as_strided((2, 3), (1, 2)), x.as_strided((rows, 2), (columns, 1), 1), x.t().as_strided((5,), (2,))),
        *(x[1:, 1:].as_strided((2, 2), (3, 1)), x[1:].as_strided((4,), (1,), 0), turned.as_strided((6,), (1,))),
        *(x.split([1, rows - 1])[1].as_strided((3,), (2,)), turned.as_strided_scatter(x[:2, :2], (2, 2), (1, 3), 1)),
        x[1:, 1:].as_strided_scatter(-x[0, :3], (3,), (2,)),
    ]


@both_ways
def test_views(dynamic):
    model = check(views, sample(3, 4, 5), dynamic=dynamic)
    if dynamic:
        assert_same(model, views, sample(4, 6, 7))


def test_subscripts_of_integers():
    check(subscripts, sample(3, 4, 5, 6), torch.tensor([[0], [-1]]), torch.tensor([2, -3, 1]).int())


@both_ways
def test_masks(dynamic):
    x, mask = sample(4, 5), sample(4, 5, dtype=torch.bool)
    model = check(masks, x, mask, dynamic=dynamic)
    for same in mask | True, mask & False:
        assert_same(model, masks, x, same)


@pytest.mark.parametrize(("dtype", "dynamic"), [(torch.float32, True), (torch.float64, False), (torch.int32, False)])
def test_scatters(dtype, dynamic):
    x = sample(4, 6, dtype=dtype)
    if dtype.is_floating_point:
        x[0, 1], x[1, 0], x[1, 5] = torch.nan, torch.inf, torch.nan
    check(scatters, x, torch.tensor([[1, 1, 0], [5, 2, 5]]), dynamic=dynamic)


@both_ways
def test_sorts_are_stable_and_put_nan_last(dynamic):
    x = sample(5, 40).round()
    x[0, 3], x[2, 1], x[2, 7] = torch.nan, -torch.inf, torch.nan
    check(sorts, x, dynamic=dynamic)


@both_ways
def test_as_strided_reads_the_storage(dynamic):
    model = check(strided, sample(4, 5), dynamic=dynamic)
    if dynamic:
        assert_same(model, strided, sample(6, 7))


@pytest.mark.parametrize("x", [sample(4, 6)[:, ::2], sample(4, 6)[1:3]], ids=["gaps", "beyond"])
def test_as_strided_is_refused_where_it_reads_more_than_the_input(x):
    with pytest.raises(TVMError, match="as_strided"):
        tvmlite.compile(export(lambda x: x.as_strided((14,), (1,)), x))


@both_ways
def test_embeddings_and_repeats(dynamic):
    def embed(table, words, offsets):
        bags = [functional.embedding_bag(words, table, offsets, mode=mode, padding_idx=1) for mode in ("mean", "max")]
        return functional.embedding(words, table), bags, words.repeat_interleave(words), torch.bucketize(words, offsets)

    table = sample(6, 3)
    table[5, 0] = table[0, 1] = torch.nan
    check(embed, table, torch.tensor([5, 1, 0, 2, 1]), torch.tensor([0, 3, 3, 4]), dynamic=dynamic)


def test_slices_whose_bounds_are_data():
    def cut(x, bounds):
        start, end = bounds.tolist()
        return x[start:end] * 2, x[:, start], x[:, :end], assigned(x, start, 1)

    model = check(cut, sample(4, 5), torch.tensor([1, -1]))
    for bounds in [-3, 9], [2, 0]:
        assert_same(model, cut, sample(4, 5), torch.tensor(bounds))


def test_half_floats_are_added_up_in_float32():
    def count(x, i):
        return x.scatter_add(0, i, torch.ones(600, dtype=x.dtype))

    check(count, torch.zeros(2, dtype=torch.bfloat16), torch.zeros(600, dtype=torch.int64))


def test_the_gradients_of_pads():
    def gradients(gradient, x):
        backwards = aten.reflection_pad2d_backward, aten.replication_pad2d_backward
        return [backward(gradient, x, [2, 1, -1, 2]) for backward in backwards]

    check(gradients, sample(2, 5, 8), sample(2, 4, 5))


@pytest.mark.parametrize("dtype", [torch.bool, torch.float16, torch.bfloat16])
def test_narrow_dtypes(dtype):
    def moved(x, i):
        return x[i], x.index_put((i,), x[1], accumulate=True), functional.pad(x, (1, 1), value=1), x.triu(), x.sort()[0]

    check(moved, sample(3, 4, dtype=dtype), torch.tensor([2, -1, 0]))


@pytest.mark.parametrize(
    ("function", "bad"),
    [
        (lambda x, i: x[i], -5),
        (lambda x, i: x[i, i], 4),
        (lambda x, i: assigned(x, i, 0), 4),
        (lambda x, i: x[:, i.sum().item()], 4),
        (lambda x, i: functional.embedding(i, x), -1),
        (lambda x, i: x.index_select(1, i), -1),
        (lambda x, i: x.gather(0, i[None]), -1),
        (lambda x, i: x.scatter(1, i[None], 1), -1),
        (lambda x, i: x.index_add(0, i, x[:2]), -1),
        (lambda x, i: x.index_copy(1, i, x[:, :2]), -1),
        (lambda x, i: x.masked_scatter(i[1] > 1, x[0]), 2),
    ],
)
def test_an_index_out_of_range_is_an_error_as_in_eager_mode(function, bad):
    x, wrong = sample(4, 4), torch.tensor([0, bad])
    model = check(function, x, torch.tensor([0, 1]))
    with pytest.raises((IndexError, RuntimeError)):
        function(x, wrong)
    with pytest.raises(TVMError, match="out of range|must be from"):
        run(model, x, wrong)
