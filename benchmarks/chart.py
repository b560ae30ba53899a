"""Draws the README's chart from the first table of docs/performance.md.

python benchmarks/chart.py
"""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"
ROW = re.compile(r"^\| (sst|ast|plans|circuit) (train|infer) (\d+) \|.*\| ([\d.]+) / ([\d.]+) \|", re.MULTILINE)
NAMES = {"sst": "sentences", "ast": "programs", "plans": "query plans", "circuit": "circuit"}


def main():
    rows = ROW.findall((DOCS / "performance.md").read_text(encoding="utf-8"))
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "rootward", "font.size": 10}
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.8), sharex=True, sharey=True, layout="constrained")
    for panel, (mode, title) in zip(panels, {"train": "Training", "infer": "Inference"}.items(), strict=True):
        chosen = [row for row in rows if row[1] == mode]
        labels = [NAMES[name] + f", batch {batch}" * (name != "circuit") for name, _, batch, *_ in chosen]
        plain, shared = ([float(row[column]) for row in chosen] for column in (3, 4))
        panel.barh(labels, [x - 1 for x in shared], left=1, color="#a8cdb9", label="sharing equal subtrees (default)")
        panel.barh(labels, [x - 1 for x in plain], left=1, color="#1f6f4a", label="without sharing")
        for label, ratios in zip(labels, zip(plain, shared, strict=True), strict=True):
            panel.text(max(*ratios, 1) * 1.05, label, "{:.1f} / {:.1f}".format(*ratios), va="center", fontsize=8)
        panel.set(title=title, xscale="log", xlim=(1, 70), xlabel="times as fast as the fastest peer")
        panel.set_xticks(ticks := [1, 2, 5, 10, 20, 50], [f"{tick}x" for tick in ticks])
        panel.minorticks_off()
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.legend(
        *panels[0].get_legend_handles_labels(), frameon=False, loc="outside lower center", ncols=2, reverse=True
    )
    figure.savefig(DOCS / "images" / "speed.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
