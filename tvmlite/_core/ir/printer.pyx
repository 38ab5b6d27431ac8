"""IR as text that reads like Python.

Printing keeps a stack of what is left to write: pieces of text, and nodes to break into further pieces.
"""

from cpython.object cimport PyObject

from tvmlite._core.ir cimport node as kinds
from tvmlite._core.ir.constants cimport is_int, python_value
from tvmlite._core.ir.node cimport Node, NodeMap, child

import json

from tvmlite._core.ir.float_text import float32_text
from tvmlite._core.ir.buffer import Buffer
from tvmlite._core.ir.function import PrimFunc
from tvmlite._core.ir.iteration import CommReducer, IterVar, Range
from tvmlite._core.ir.stmt import is_nothing

cdef enum:
    # A node that a line uses twice gets a name if it would print as more nodes than this.
    LARGE = 24
    # Deeper blocks are indented no further, or the text of a deep nest would be quadratic.
    MAX_INDENT = 64

# Python's order, from the loosest.
cdef enum Precedence:
    LOWEST, DISJUNCTION, CONJUNCTION, NEGATION, COMPARISON, BIT_OR, BIT_XOR, BIT_AND, SHIFT, SUM, PRODUCT, UNARY, ATOM

cdef dict INFIX = {
    kinds.ADD: (" + ", SUM), kinds.SUB: (" - ", SUM), kinds.MUL: (" * ", PRODUCT), kinds.DIV: (" / ", PRODUCT),
    kinds.FLOOR_DIV: (" // ", PRODUCT), kinds.FLOOR_MOD: (" % ", PRODUCT),
    kinds.EQ: (" == ", COMPARISON), kinds.NE: (" != ", COMPARISON), kinds.LT: (" < ", COMPARISON),
    kinds.LE: (" <= ", COMPARISON), kinds.GT: (" > ", COMPARISON), kinds.GE: (" >= ", COMPARISON),
    kinds.AND: (" and ", CONJUNCTION), kinds.OR: (" or ", DISJUNCTION),
    "tir.shift_left": (" << ", SHIFT), "tir.shift_right": (" >> ", SHIFT),
    "tir.bitwise_and": (" & ", BIT_AND), "tir.bitwise_or": (" | ", BIT_OR), "tir.bitwise_xor": (" ^ ", BIT_XOR),
}
cdef dict FUNCTIONS = {
    kinds.DIV: "truncdiv", kinds.MOD: "truncmod", kinds.MIN: "min", kinds.MAX: "max", kinds.SELECT: "select",
    kinds.RAMP: "ramp", kinds.BROADCAST: "broadcast",
}
cdef dict REDUCTIONS = {kinds.ADD: "sum", kinds.MUL: "product", kinds.MIN: "min", kinds.MAX: "max"}
cdef tuple LOOPS = ("range", "parallel", "vectorized", "unrolled", "thread_extent")
# The result type of these does not follow from their arguments.
cdef frozenset TYPED_CALLS = frozenset(
    ["reinterpret", "call_extern", "call_pure_extern", "call_llvm_intrin", "call_llvm_pure_intrin"]
)


cdef str quote(str text):
    return json.dumps(text, ensure_ascii=False)


cdef str constant_text(Node constant):
    value, name = python_value(constant), constant._type.name
    if constant._type.is_bool:
        return str(bool(value))
    if constant._type.is_index or name == "int32":
        return str(value)
    if name == "float32":
        return float32_text(value)
    return f"{name}({value})"


cdef Node visible(Node node):
    """Skip the casts that only say where an integer is an index: both sides report one dtype, or it is a subscript."""
    while node.tag == kinds.CAST and (
        node._type.name == node.first._type.name or (node._type.is_index and node.first._type.is_integer)
    ):
        node = node.first
    return node


cdef list listed(object items):
    cdef list pieces = []
    for item in items:
        pieces.append(", ")
        pieces.extend(item if isinstance(item, list) else [item])
    return pieces[1:]


cdef list called(str function, object arguments):
    return [function + "(", *listed(arguments), ")"]


cdef list bracketed(object items):
    return ["[", *listed(items), "]"]


cdef class Printer:
    cdef list out
    cdef NodeMap abbreviations  # of the large shared nodes of the current line
    cdef dict names  # by the id of a variable or a tensor
    cdef dict uses  # how many things want each name
    cdef set taken
    cdef Py_ssize_t abbreviated

    def __cinit__(self):
        self.out, self.abbreviations, self.names, self.uses, self.taken = [], NodeMap(), {}, {}, set()

    cdef str name_of(self, object thing, str wanted):
        name = self.names.get(id(thing))
        if name is None:
            name = base = wanted if wanted and wanted.isprintable() else quote(wanted)
            while name in self.taken:
                self.uses[base] = self.uses.get(base, 0) + 1
                name = f"{base}_{self.uses[base]}"
            self.taken.add(name)
            self.names[id(thing)] = name
        return name

    cdef str buffer_name(self, Node buffer):
        # Views of one storage go by one name.
        return self.name_of(buffer.first, buffer.name)

    cdef int release(self, Node variable) except -1:
        """End a variable's scope, so that the next loop over an `i` need not be told apart from this one."""
        name = self.names.pop(id(variable), None)
        self.taken.discard(name)
        if name == f"{variable._payload}_{self.uses.get(variable._payload)}":
            self.uses[variable._payload] -= 1
        return 0

    cdef tuple infix(self, Node node):
        if node.tag == kinds.CALL:
            return INFIX.get(node._payload.name)
        return None if node.tag == kinds.DIV and not node._type.is_float else INFIX.get(node.tag)

    cdef list operand(self, Node node, int least):
        """Return `node`, in parentheses if it binds more loosely than `least`."""
        cdef int precedence = ATOM
        node = visible(node)
        if self.abbreviations.find(node) == NULL:
            operator = self.infix(node)
            if operator is not None:
                precedence = operator[1]
            elif node.tag == kinds.NOT:
                precedence = NEGATION
        return ["(", node, ")"] if precedence < least else [node]

    cdef list access(self, str name, object indices, object predicate):
        mask = [] if predicate is None else [["where=", predicate]]
        return [name, *bracketed([*(indices or ["()"]), *mask])]

    cdef list pieces(self, Node node):
        """Break an expression, or a record that fits on a line, into text and smaller nodes."""
        cdef int precedence
        cdef kinds.Kind tag = node.tag
        if tag <= kinds.FLOAT_IMM:
            return [constant_text(node)]
        if tag == kinds.STRING_IMM:
            return [quote(node._payload)]
        if tag == kinds.VAR or tag == kinds.SIZE_VAR:
            return [self.name_of(node, node._payload)]
        operator = self.infix(node)
        if operator is not None:
            symbol, precedence = operator
            # Comparisons would chain, and no other operator may be regrouped.
            left = self.operand(node.first, precedence + (precedence == COMPARISON))
            return [*left, symbol, *self.operand(node.second, precedence + 1)]
        if tag in FUNCTIONS:
            lanes = [str(node._type.lanes)] if tag == kinds.RAMP or tag == kinds.BROADCAST else []
            return called(FUNCTIONS[tag], [*node._children, *lanes])
        if tag == kinds.NOT:
            return ["not ", *self.operand(node.first, NEGATION)]
        if tag == kinds.CAST:
            return called(node._type.name, node._children)
        if tag == kinds.SHUFFLE:
            return called("shuffle", [bracketed(node._children), str(list(node._payload))])
        if tag == kinds.LET:
            return ["(let ", node.first, " = ", node.second, " in ", child(node, 2), ")"]
        if tag == kinds.CALL:
            return self.call(node)
        if tag == kinds.PRODUCER_LOAD:
            return self.access(self.name_of(node._payload, node._payload.name), node.indices, None)
        if tag == kinds.BUFFER_LOAD:
            return self.access(self.buffer_name(node.first), node.indices, node.predicate)
        if tag == kinds.REDUCE:
            return self.reduction(node)
        return self.record(node)

    cdef list call(self, Node node):
        name = node._payload.name.removeprefix("tir.")
        if name == "bitwise_not":
            return ["~", *self.operand(node.first, UNARY)]
        if name == "tvm_access_ptr" and node.count == 3:
            return ["&", node.second, "[", child(node, 2), "]"]
        dtype = [quote(node._type.name)] if name in TYPED_CALLS else []
        return called(name.removeprefix("tvm_"), [*dtype, *node._children])

    cdef list reduction(self, Node node):
        cdef Node result = node.combiner.result[0]
        source, combiner = node.source, node.combiner
        plain = len(source) == 1 and result.first is combiner.lhs[0] and result.second is combiner.rhs[0]
        function = REDUCTIONS.get(result.tag) if plain else None
        arguments = [source if len(source) == 1 else bracketed(source), ["axis=", *bracketed(node.axis)]]
        if not is_int(node.second, True):
            arguments.append(["where=", node.condition])
        if node.init:
            arguments.append(["init=", *bracketed(node.init)])
        pieces = called(function, arguments) if function else called("reduce", [combiner, *arguments])
        return pieces if len(source) == 1 else [*pieces, f"[{node._bits}]"]

    cdef list interval(self, str function, Node start, Node extent):
        if is_int(start, 0):
            return called(function, [extent])
        if extent.tag == kinds.SUB and extent.second is start:
            return called(function, [start, extent.first])
        if start.tag == kinds.INT_IMM and extent.tag == kinds.INT_IMM:
            return called(function, [start, str(python_value(start) + python_value(extent))])
        return called(function, [start, [*self.operand(start, SUM), " + ", *self.operand(extent, PRODUCT)]])

    cdef list record(self, Node node):
        if isinstance(node, Buffer):
            pieces = [self.buffer_name(node), ": ", node.dtype, *bracketed(node.shape or ["()"])]
            if node.strides:
                pieces += [" @ strides", *bracketed(node.strides)]
            if not is_int(node.second, 0):
                pieces += [" @ offset[", node.elem_offset, "]"]
            return pieces
        if isinstance(node, Range):
            return self.interval("range", node.first, node.second)
        if isinstance(node, IterVar):
            return [node.var] if node.dom is None else [node.var, " in ", node.dom]
        if isinstance(node, CommReducer):
            combine = ["lambda ", *listed([*node.lhs, *node.rhs]), ": ", *bracketed(node.result)]
            return called("reducer", [combine, ["identity=", *bracketed(node.identity_element)]])
        if type(node).__repr__ is not Node.__repr__:
            return [repr(node)]
        return called(type(node).__name__, node._children)

    cdef int write(self, list pieces) except -1:
        cdef Node node
        cdef PyObject* abbreviation
        cdef list stack = pieces[::-1]
        while stack:
            piece = stack.pop()
            if isinstance(piece, str):
                self.out.append(piece)
                continue
            node = visible(<Node?>piece)
            abbreviation = self.abbreviations.find(node)
            if abbreviation != NULL:
                self.out.append(<object>abbreviation)
            else:
                stack.extend(reversed(self.pieces(node)))
        return 0

    cdef list large_shared_nodes(self, list pieces):
        """Return the nodes to name so that the text of a line is linear in its number of nodes, children first."""
        cdef Node node
        cdef Py_ssize_t position, size
        cdef NodeMap uses = NodeMap(), sizes = NodeMap()
        cdef list order = [], found = [], stack = [visible(piece) for piece in pieces if not isinstance(piece, str)]
        # A None on the stack says that the node below it has had its children visited.
        while stack:
            node = stack.pop()
            if node is None:
                order.append(stack.pop())
            elif uses.find(node) != NULL:
                uses.put(node, 2)
            else:
                uses.put(node, 1)
                stack += (node, None)
                for position in range(node.count - 1, 0 if node.tag == kinds.BUFFER_LOAD else -1, -1):
                    stack.append(visible(child(node, position)))
        for node in order:
            size = 1
            for position in range(node.count):
                size += sizes.get(visible(child(node, position)), 1)
            if size > LARGE and uses[node] > 1 and node._type is not None:
                found.append(node)
                size = 1
            sizes.put(node, min(size, LARGE + 1))
        return found

    cdef int line(self, Py_ssize_t depth, list pieces) except -1:
        cdef Node node
        indent = "    " * min(depth, MAX_INDENT)
        self.abbreviations = NodeMap()
        for node in self.large_shared_nodes(pieces):
            name = f"${self.abbreviated}"
            self.abbreviated += 1
            self.write([indent, name, " = ", node, "\n"])
            self.abbreviations.put(node, name)
        self.out.append(indent)
        self.write(pieces)
        self.out.append("\n")
        return 0

    cdef list statement(self, Node node, Py_ssize_t depth):
        """Write the first line of a statement, and return what follows it: statements or lines, each with its depth."""
        cdef kinds.Kind tag = node.tag
        if tag == kinds.SEQ_STMT and node.count:
            return [(item, depth) for item in node._children]
        if tag == kinds.FOR:
            header = self.interval(LOOPS[node._bits], node.second, node.extent)
            if node.thread_binding is not None:
                header[-1:-1] = [", ", quote(node.thread_binding.thread_tag)]
            notes = [f"  # {key}={value!r}" for key, value in node.annotations.items()]
            scoped = [] if id(node.first) in self.names else [(node.first, depth)]
            self.line(depth, ["for ", node.first, " in ", *header, ":", *notes])
            return [(node.body, depth + 1), *scoped]
        if tag == kinds.WHILE:
            self.line(depth, ["while ", node.first, ":"])
            return [(node.body, depth + 1)]
        if tag == kinds.IF_THEN_ELSE:
            return self.branches(node, depth)
        if tag == kinds.ATTR_STMT:
            subject = node.node.var if isinstance(node.node, IterVar) else node.node
            about = [] if subject is None else [subject if isinstance(subject, Node) else repr(subject)]
            self.line(depth, ["with ", *called("attr", [*about, quote(node.attr_key), node.value]), ":"])
            return [(node.body, depth + 1)]
        if tag == kinds.BUFFER_STORE:
            target = self.access(self.buffer_name(node.first), node.indices, node.predicate)
            self.line(depth, [*target, " = ", node.value])
            return []
        if tag == kinds.SEQ_STMT or tag == kinds.EVALUATE:
            self.line(depth, ["pass" if tag == kinds.SEQ_STMT or is_nothing(node) else node.first])
            return []
        self.line(depth, self.preamble(node))
        return [] if is_nothing(node.body) else [(node.body, depth)]

    cdef list preamble(self, Node node):
        """Return the line of a statement whose body follows at the same depth."""
        if node.tag == kinds.LET_STMT:
            return [node.first, " = ", node.second]
        if node.tag == kinds.ASSERT_STMT:
            return ["assert ", node.first, ", ", node.second]
        arguments = [[node.dtype, *bracketed(node.extents or ["()"])]]
        if node.scope != "global":
            arguments.append(quote(node.scope))
        if not is_int(node.second, True):
            arguments.append(["where=", node.condition])
        return [node.first, " = ", *called("allocate", arguments)]

    cdef list branches(self, Node node, Py_ssize_t depth):
        self.line(depth, ["if ", node.first, ":"])
        rest = [(node.second, depth + 1)]
        while node.count > 2 and child(node, 2).tag == kinds.IF_THEN_ELSE:
            node = child(node, 2)
            rest += [(["elif ", node.first, ":"], depth), (node.second, depth + 1)]
        if node.count > 2:
            rest += [(["else:"], depth), (child(node, 2), depth + 1)]
        return rest

    cdef int block(self, Node root, Py_ssize_t depth) except -1:
        cdef list stack = [(root, depth)]
        while stack:
            item, depth = stack.pop()
            if isinstance(item, list):
                self.line(depth, item)
            elif (<Node>item)._type is not None:
                self.release(item)
            else:
                stack.extend(reversed(self.statement(item, depth)))
        return 0

    cdef int function(self, object func, str name) except -1:
        parameters = [
            [argument] if isinstance(argument, Buffer) else [argument, ": ", argument.dtype]
            for argument in func.arguments
        ]
        self.line(0, ["def ", *called(name if name.isprintable() else quote(name), parameters), ":"])
        return self.block(func.body, 1)


def to_text(Node node not None, str name=None):
    """Return a node as text. `name` is what to call a function."""
    cdef Printer printer = Printer()
    if isinstance(node, PrimFunc):
        printer.function(node, str(node.attrs.get("global_symbol", "main")) if name is None else name)
    elif kinds.BUFFER_STORE <= node.tag <= kinds.ALLOCATE:
        printer.block(node, 0)
    else:
        printer.line(0, [node])
    return "".join(printer.out).removesuffix("\n")
