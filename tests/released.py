"""The public surface, as text. Run it on a release to record what later ones must keep."""

import dataclasses
import importlib
import inspect
import json

MODULES = [
    "quantdialect",
    *(f"quantdialect.{name}" for name in ("dialect", "params", "passes", "text")),
    *(
        f"quantdialect.tools.{name}"
        for name in ("loading", "onnx_frontend", "program", "quant_opt", "quant_run", "report")
    ),
]


def parameters(callable_):
    """Each as `name`, `name=default`, and with a leading `*` if it needs its keyword."""
    try:
        signature = inspect.signature(callable_)
    except (TypeError, ValueError):
        return []
    return [
        ("*" if each.kind == each.KEYWORD_ONLY else "")
        + each.name
        + ("" if each.default is each.empty else f"={each.default!r}".replace(" ", ""))
        for each in signature.parameters.values()
    ]


def members(kind):
    """The public attributes that this project gives a class."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("quantdialect")]
    names = {name for base in ours for name in vars(base) if not name.startswith("_")}
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    return sorted(names | {field.name for field in fields if not field.name.startswith("_")})


def describe(thing):
    is_ours = inspect.isclass(thing) or inspect.isfunction(thing)
    return {
        "parameters": " ".join(parameters(thing)) if is_ours else "",
        "members": " ".join(members(thing)) if inspect.isclass(thing) else "",
    }


if __name__ == "__main__":
    surface, seen = {}, set()
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            thing = getattr(module, name)
            surface[f"{module.__name__}.{name}"] = {} if id(thing) in seen else describe(thing)
            seen.add(id(thing))
    print(json.dumps(surface, indent=1))
