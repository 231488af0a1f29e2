"""
Records what a release's user docs show of its API and flags, which later releases must keep.

Run it in a checkout of the release, and save what it prints as `tests/data/formatN/api.json`.
"""

import dataclasses
import enum
import importlib
import inspect
import json
import re
import subprocess
import sysconfig
from pathlib import Path

MODULES = ("quantdialect", "quantdialect.passes", "quantdialect.dialect.qnn")
COMMANDS = ("quant-opt", "quant-run", "quant-calibrate", "quant-compile")


def parameters(thing):
    """Lists each as `name` or `name=default`, with a leading `*` if it needs its keyword."""
    # An enum's signature is Python's, and changes with its version.
    if not callable(thing) or isinstance(thing, enum.EnumType):
        return []
    try:
        signature = inspect.signature(thing)
    except ValueError:
        return []
    return [
        ("*" if each.kind == each.KEYWORD_ONLY else "")
        + each.name
        + ("" if each.default is each.empty else f"={_shown(each.default)}")
        for each in signature.parameters.values()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]


def _shown(default):
    """Spells a plain default as it is, and any other as `...`."""
    is_plain = default is None or type(default) in (bool, int, float, str, tuple)
    return repr(default).replace(" ", "") if is_plain else "..."


def members(thing):
    """Lists the public attributes that this project gives a class."""
    ours = [kind for kind in getattr(thing, "__mro__", ()) if "quantdialect" in kind.__module__]
    names = {name for kind in ours for name in vars(kind)}
    names |= {name for kind in ours for name in inspect.get_annotations(kind)}
    if dataclasses.is_dataclass(thing):
        names |= {field.name for field in dataclasses.fields(thing)}
    return sorted(name for name in names if not name.startswith("_"))


def flags(help_text):
    return sorted(set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", help_text)))


def quoted(text):
    return " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))


def passages_about(name, docs):
    """Joins the table rows that name it, and the prose of each section that does."""
    found = []
    for section in re.split(r"^#+ ", re.sub(r"```.*?```", "", docs, flags=re.S), flags=re.M):
        if re.search(rf"`{name}\b", section):
            lines = section.splitlines()
            found += [line for line in lines if f"`{name}" in line or not line.startswith("|")]
    return quoted("\n".join(found))


def record(root):
    pages = [root / "README.md", *sorted(root.glob("docs/*.md"))]
    docs = "\n".join(page.read_text() for page in pages if page.name != "developing.md")
    code = quoted(docs)
    names = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            thing, passages = getattr(module, name), passages_about(name, docs)
            # The docs give the fields of these two by a link: to the options, and to the JSON.
            if name.endswith("Pass") or name == "QuantizationCost":
                passages = code.replace("-", "_")
            is_called = f"`{name}(" in passages or name.endswith("Pass")
            shown = [each for each in members(thing) if re.search(rf"[` .(]{each}\b", passages)]
            names[f"{module.__name__}.{name}"] = {
                "parameters": " ".join(parameters(thing)) if is_called else None,
                "members": " ".join(shown),
            }
    commands = {}
    for command in COMMANDS:
        path = Path(sysconfig.get_path("scripts")) / command
        offered = flags(subprocess.check_output([path, "--help"], text=True))
        commands[command] = " ".join(flag for flag in offered if flag.lstrip("-") in code)
    return {"names": names, "flags": commands}


if __name__ == "__main__":
    print(json.dumps(record(Path.cwd()), indent=1))
