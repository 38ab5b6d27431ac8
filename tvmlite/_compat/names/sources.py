"""How the tables say where a name comes from."""

# A whole module of tvmlite, or single names, each with its "module:attribute".
Source = str | dict[str, str]


def taken_from(module: str, names: str = "", /, **renamed: str) -> dict[str, str]:
    """Map names, and each keyword, to an attribute of one of tvmlite's modules."""
    attributes = {name: name for name in names.split()} | renamed
    path = f"tvmlite.{module}" if module else "tvmlite"
    return {name: f"{path}:{attribute}" for name, attribute in attributes.items()}


def parts_of(package: str, parts: str) -> dict[str, str]:
    """Return the aliases that give each of TVM's smaller modules all the names of its package."""
    return {f"{package}.{part}": package for part in parts.split()}
