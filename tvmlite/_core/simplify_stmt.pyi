from tvmlite._core.analyzer import Analyzer
from tvmlite._core.stmt import Stmt

def simplify_stmt(stmt: Stmt, analyzer: Analyzer) -> Stmt: ...
