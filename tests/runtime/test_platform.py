import re
import subprocess
from pathlib import Path

from support.native import object_code

import tvmlite
from tvmlite._runtime.platform import PLATFORM

ROOT = Path(tvmlite.__file__).parent


def test_only_the_platform_files_know_linux():
    in_c = r"sched_getaffinity|cpu_set_t|MADV_|MAP_STACK|_COARSE|_np\(|ucontext"
    marks = re.compile(rf"""{in_c}|["']/(sys|proc)/|-Wl,|\.so\.\d|import elf\b""")
    sources = [path for path in ROOT.rglob("*") if path.suffix in (".py", ".pyx", ".pxd", ".c", ".h")]
    assert {path.name for path in sources if marks.search(path.read_text())} == {"platform.py", "platform.h"}


def test_the_runtime_compiles_with_nothing_of_linux():
    strict = ["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror", "-Wno-unused-function", "-fsyntax-only"]
    subprocess.run(["cc", *strict, "-U__linux__", "-include", ROOT / "_core/c/vm.c", "-xc", "/dev/null"], check=True)


def test_the_object_format_reads_what_llvm_writes():
    code = object_code("declare void @needed()\ndefine void @given() { call void @needed()\nret void }")
    objects = PLATFORM.object_format
    assert objects.is_machine_code(code) and objects.is_whole(code) and not objects.is_shared_library(code)
    assert objects.needed_symbols(code) == [f"{PLATFORM.symbol_prefix}needed"]
    assert not objects.is_whole(code[:-1]) and not objects.is_machine_code(b"; text")
