import json
import os
from types import SimpleNamespace

T = SimpleNamespace(
    COLUMNS=64, ELEMENTS=1024, REDUCED=2048, ALONE_ROWS=16, ALONE_DEPTH=2, EDGE_DEPTH=4, DEPTH=8,
    RESIDENT=20000, ALONE=20000, LARGE=[64, 64, 32, 1], SMALL=[16, 16, 32, 8], SHALLOW=128, FEW=4, OUTER=[64, 64, 32],
    WARPS=8, STAGES=3, PRECISION=None, PER_SM=1, MID=[16, 128, 32, 1],
)  # fmt: skip
vars(T).update(json.loads(os.environ.get("TUNE", "{}")))
