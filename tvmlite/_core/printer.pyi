from tvmlite._core.ir_module import IRModule
from tvmlite._core.node import Node

def to_text(root: Node | IRModule, name: str | None = None) -> str: ...
