"""docs/cells.md lists the operations from the tables themselves. Run this file to write the lists again."""

import re
import textwrap
from pathlib import Path

from rootward.engine.operations import POINTWISE
from rootward.engine.tracing.composites import COMPOSITES
from rootward.engine.tracing.primitives import PRIMITIVES

PAGE = Path(__file__).parents[2] / "docs/cells.md"
OPERATORS = {"radd", "rsub", "rmul", "rdiv", "rtruediv", "rpow", "rmatmul", "truediv", "and", "or", "xor", "invert"}


def current():
    text = PAGE.read_text(encoding="utf-8")
    functions = {re.sub("^(linalg|special)_", r"\1.", name) for name in {*PRIMITIVES, *COMPOSITES} - OPERATORS}
    for marker, names in ("operations", sorted(sorted(functions), key=str.lower)), ("table", POINTWISE):
        listed = textwrap.fill(", ".join(f"`{name}`" for name in names) + ".", 120)
        text = re.sub(f"(?s)(<!-- {marker} -->\n).*?(<!-- end -->)", rf"\1\n{listed}\n\n\2", text)
    return text


def test_the_page_is_current():
    assert "`softmax`, `softplus`" in current().replace("\n", " ")
    assert PAGE.read_text(encoding="utf-8") == current()


if __name__ == "__main__":
    PAGE.write_text(current(), encoding="utf-8")
