import json
import os
from types import SimpleNamespace

T = SimpleNamespace(
    COLUMNS=64, ELEMENTS=1024, CHEAP=4096, ALONE_ROWS=16, UNROLL=2, FEW_ORIGINS=16, HUB=4096, FLAT=32,
    RESIDENT=20000, ALONE=20000, LARGE=[128, 64, 32, 1], SMALL=[16, 16, 32, 8], FEW=6, OUTER=[128, 64, 32],
    WARPS=8, STAGES=3, PRECISION=None, PER_SM=1, MAXNREG=None, PROFILE=0, PARTS=1,
)  # fmt: skip
vars(T).update(json.loads(os.environ.get("TUNE", "{}")))
