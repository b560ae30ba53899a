import runpy
from pathlib import Path

import numpy as np
import pytest


def example(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))["main"]


def story(task, random):
    """A path of two edges, with a decoy at its start. Task 15 asks for its end, and task 19 for its edges' types."""
    start, middle, end, decoy = random.permutation(4) + 1
    first, second = random.integers(1, 3, 2)
    question = f"{start} {end}" if task == 15 else f"{start} {end} {first} {second}"
    return f"{start} {first} {middle}\n{middle} {second} {end}\n{decoy} 1 {start}\n? 1 {question}\n\n"


@pytest.mark.parametrize("task", [15, 19])
def test_babi_answers_with_a_node_or_a_sequence(task, tmp_path):
    random = np.random.default_rng(0)
    for part, count in ("train", 300 if task == 19 else 100), ("test", 30):
        (tmp_path / part).mkdir()
        (tmp_path / part / f"{task}_graphs.txt").write_text("".join(story(task, random) for _ in range(count)))
    assert example("babi")(tmp_path, task, epochs=15)["accuracy"] == 100


def test_ontology_recovers_a_term_and_never_ranks_it_above_its_parent(tmp_path):
    pytest.importorskip("obonet")
    terms = [f"[Term]\nid: T{n}\nname: t\nnamespace: n\n" + f"is_a: T{(n - 1) // 2}\n" * bool(n) for n in range(15)]
    (tmp_path / "a.obo").write_text("format-version: 1.2\nontology: a\n\n" + "\n".join(terms))
    (tmp_path / "genes").write_text("".join(f"g{n}\tT{7 + n % 4};T{11 + n % 4}\n" for n in range(800)))
    figures = example("ontology")(tmp_path / "a.obo", tmp_path / "genes", epochs=8)
    assert figures["above a parent"] == 0 and figures["network: first"] > figures["frequency: first"] + 0.2


def test_the_detector_learns_and_its_rivals_work():
    errors = example("detection")(epochs=1, per_epoch=3000, tests=500)
    assert errors["network"] < 0.4 and max(errors["linear MMSE"], errors["message passing"]) < 0.2  # chance is 0.75


def test_correlated_neighbours_tell_subjects_apart():
    figures = example("connectivity")(epochs=8, recordings=20)
    assert figures["cGCN"] > figures["random neighbours"] + 0.2
