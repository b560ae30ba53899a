"""One HTML file from a template that extends `templates/page.html`."""

from __future__ import annotations

import base64
import hashlib
import os
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from rootward.storage import replacing


def write_page(path: str | os.PathLike[str], template: str, scripts: Sequence[str] = (), **values: Any) -> None:
    """Fill a template, with every value escaped, and write it atomically.

    `scripts` names files beside the templates. The page's content security policy lets those run and nothing else,
    and forbids every request to a network.
    """
    folder = files("rootward.report") / "templates"
    code = "\n".join((folder / name).read_text(encoding="utf-8") for name in scripts)
    digest = base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
    pages = Environment(loader=PackageLoader("rootward.report"), autoescape=True, undefined=StrictUndefined)
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    text = pages.get_template(template).render(script=Markup(code), script_digest=digest, **values)
    with replacing(path, "w", encoding="utf-8", errors="replace", newline="\n") as file:
        file.write(text)
