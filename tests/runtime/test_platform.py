import re
from pathlib import Path

from support.native import object_code

import tvmlite
from tvmlite._runtime.platform import PLATFORM

ROOT = Path(tvmlite.__file__).parent


def test_only_the_platform_files_know_linux():
    marks = re.compile(r"""["']/(sys|proc)/|sched_getaffinity|cpu_set_t|MADV_|_COARSE|-Wl,|\.so\.\d|import elf\b""")
    sources = [path for path in ROOT.rglob("*") if path.suffix in (".py", ".pyx", ".pxd")]
    assert {path.name for path in sources if marks.search(path.read_text())} == {"platform.py", "platform.pxd"}


def test_the_object_format_reads_what_llvm_writes():
    code = object_code("declare void @needed()\ndefine void @given() { call void @needed()\nret void }")
    objects = PLATFORM.object_format
    assert objects.is_machine_code(code) and objects.is_whole(code) and not objects.is_shared_library(code)
    assert objects.needed_symbols(code) == [f"{PLATFORM.symbol_prefix}needed"]
    assert not objects.is_whole(code[:-1]) and not objects.is_machine_code(b"; text")
