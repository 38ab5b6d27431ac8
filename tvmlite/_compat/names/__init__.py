"""The modules and names that TVM has and tvmlite spells otherwise. The rest need no entry.

Each file has two tables. `ALIASES` gives the one name of a module that TVM has under several. `ADDITIONS` gives what a
module has besides the names of its counterpart in tvmlite; several files may add to one module.
"""

from tvmlite._compat.names import kernels, qnn, relay, runtime, testing, topi, tuning, uma

_AREAS = (kernels, qnn, relay, runtime, testing, topi, tuning, uma)
ALIASES = {alias: name for area in _AREAS for alias, name in area.ALIASES.items()}
ADDITIONS = {
    name: [source for area in _AREAS for source in area.ADDITIONS.get(name, ())]
    for listing in _AREAS
    for name in listing.ADDITIONS
}
NAMED_AFTER_A_FUNCTION = topi.NAMED_AFTER_A_FUNCTION
