from tvmlite._core.ir.ir_module import IRModule
from tvmlite._core.ir.node import Node

def to_text(root: Node | IRModule, name: str | None = None) -> str: ...
