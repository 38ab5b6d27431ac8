from tvmlite import te, tir
from tvmlite._core.ir.walk import collect, contains, post_order, rewrite, substitute, uses

x, y, z = te.var("x"), te.var("y"), te.var("z")


def test_collect_lists_each_node_once_children_first():
    product = x * y
    assert collect([product + product, z], tir.Var) == [x, y, z]
    assert post_order(product + z, stop=lambda node: node is product) == [product, z, product + z]


def test_rewrite_goes_up_unless_stopped_on_the_way_down():
    def swap(node):
        return tir.Add(node.b, node.a)

    inner = x + y
    assert rewrite(inner + z, tir.Add, swap).same_as(z + (y + x))
    assert rewrite(inner + z, tir.Add, swap, lambda node: node if node is inner else None).same_as(z + inner)


def test_substitute_reaches_into_buffers_and_keeps_them_shared():
    buffer = tir.decl_buffer((x,), "int32")
    total = substitute(buffer[0] + buffer[1], {x: y + 1})
    assert total.a.buffer is total.b.buffer and total.a.buffer.shape == [y + 1]


def test_searches_are_exact_among_many_variables():
    variables = [te.var("v") for _ in range(200)]
    total = sum(variables[::2])
    assert [uses(total, variable) for variable in variables] == [True, False] * 100
    assert contains(total, tir.Add) and not contains(total, tir.Mul)


def test_depth_and_sharing():
    def grow(value):
        for n in range(100_000):
            value = value * value if n % 1000 == 0 else value + y
        return value

    assert substitute(grow(x), {x: z}).same_as(grow(z))
