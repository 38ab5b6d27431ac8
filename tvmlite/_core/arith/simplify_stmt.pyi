from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.ir.stmt import Stmt

def simplify_stmt(stmt: Stmt, analyzer: Analyzer) -> Stmt: ...
