from xml.etree import ElementTree

import numpy as np

from rootward.structures import Structures
from rootward.structures.drawing import MOST_NODES, MOST_STRUCTURES, draw, outline

SVG = "{http://www.w3.org/2000/svg}"


def found(html, tag):
    return list(ElementTree.fromstring(html).iter(tag))


def test_labels_ids_and_column_names_stay_text():
    labels = ["<script>x</script>", '"&amp;', "a\x00b"]
    tree = Structures.from_parents([[-1, 0, 0]], nodes={"<b>": labels}, globals={"id": ["<img>"]})
    html = tree._repr_html_()
    assert [text.text for text in found(html, f"{SVG}text")] == [*labels[:2], "a b"]
    assert found(html, "figcaption")[0].text == "<img>"
    assert not {"script", "b", "img"} & {element.tag.removeprefix(SVG) for element in found(html, None)}


def test_colours_follow_the_values():
    html = draw(Structures.from_parents([[-1], [-1, 0, 0]]), np.array([1.0, 0.0, 2.0, -2.0]))
    assert [box.get("fill") for box in found(html, f"{SVG}rect")] == ["#f07c4e", "#f4f4f1", "#f07c4e", "#5498de"]


def test_a_drawing_is_bounded():
    html = Structures.from_lengths([20_000] * 9)._repr_html_()
    assert len(found(html, f"{SVG}rect")) == MOST_STRUCTURES * MOST_NODES
    assert f"the top {MOST_NODES} of 20,000 nodes" in html
    assert not found(Structures([], [])._repr_html_(), "figure")


def test_outlines():
    diamond = Structures.from_edges([[(1, 0), (2, 0), (3, 1), (3, 2)]])
    assert outline(diamond, 9) == ([0, 1, 3, 2], [-1, 0, 1, 0], [(2, 3)])
    ring_and_loner = Structures.from_edges([[(0, 1), (1, 2), (2, 0)]], sizes=[4]).undirected()
    assert sorted(outline(ring_and_loner, 9).nodes) == [0, 1, 2, 3]
    two_rings = Structures.from_edges([[(0, 1), (1, 2), (2, 0), (3, 4), (4, 3)]])
    assert outline(two_rings, 9, centre=1) == ([1, 0, 2], [-1, 0, 0], [(1, 2)])
