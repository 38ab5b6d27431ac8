"""Builds the kernels of a model again for this CPU, and keeps them in the store if there is one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from tvmlite._deploy.fingerprints import NoFingerprint, compiler_versions, fingerprint
from tvmlite._deploy.store import Store
from tvmlite._runtime.cpu import host_cpu
from tvmlite._runtime.program import Program


def rebuilt(programs: Sequence[Program]) -> list[Program]:
    """Return programs of one target, each with code for this CPU."""
    store = Store.from_environment()
    key = store and _key(programs)
    if store and key and (entry := store.get(key)):
        pairs = zip(map(Program.from_description, *entry), programs)
        return [replace(new, recipe=old.recipe) for new, old in pairs]
    results = programs[0].maker.rebuild(programs)
    if store and key and key == _key(programs):
        store.put(key, [program.describe() for program in results], [program.code for program in results])
    return results


def _key(programs: Sequence[Program]) -> str | None:
    cpu, recipes = host_cpu(), [(program.target, program.loop_ir()) for program in programs]
    with suppress(NoFingerprint, OSError):
        return fingerprint(["rebuilt", compiler_versions(), cpu.triple, cpu.name, sorted(cpu.features), recipes])
    return None
