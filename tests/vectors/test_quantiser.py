import numpy as np
import pytest
from scipy.spatial.distance import cdist

import rootward as rw
from rootward.vectors import Index, Quantiser, nearest, nearest_others, quantiser


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    return random.normal(size=(700, 4)) @ random.normal(size=(4, 22)) + 100


def test_decorrelation_gives_each_direction_a_byte_of_its_own(rows):
    fitted = Quantiser(4).fit(rows)
    assert np.square(fitted.inverse_transform(fitted.transform(rows)) - rows).mean() < 1e-4 * rows.var(0).mean()
    with pytest.raises(rw.DataError, match="4 whole numbers from 0 to 255"):
        fitted.inverse_transform([[0, 1, 2, 256]])


def test_search_agrees_with_all_distances(rows, monkeypatch):
    monkeypatch.setattr(quantiser, "BLOCK_ROWS", 233)  # leaves a last block of one row
    monkeypatch.setattr(quantiser, "BLOCK_QUERIES", 7)
    queries, fitted = rows[:10] + 0.1, Quantiser(3).fit(rows[:300])
    codes = fitted.transform(rows)
    for (distances, found), among in [
        (nearest(queries, [(part, rows[part]) for part in np.split(np.arange(700), [2, 300])], 4), rows),
        (fitted.nearest(queries, codes, 4), fitted.inverse_transform(codes)),
    ]:
        every = cdist(queries, among)
        np.testing.assert_allclose(distances, np.sort(every)[:, :4], atol=1e-3)
        np.testing.assert_allclose(distances, np.take_along_axis(every, found, 1), atol=1e-3)


def test_a_row_is_not_its_own_neighbour_even_among_copies():
    distances, found = nearest_others(list("abcdef"), [[0], [0], [0], [0], [5], [7]], count=2)
    assert distances.tolist() == [[0, 0]] * 4 + [[2, 5], [2, 7]]
    assert not any(name in others for name, others in zip("abcdef", found.tolist(), strict=True))
    assert nearest_others(["a"], [[0]])[1].shape == (1, 0)


def test_a_saved_index_finds_ids(rows, tmp_path):
    ids = np.array([f"row {number}" for number in range(50)], object)
    Index(2).build([(ids[:20], rows[:20]), (ids[20:], rows[20:50])], "a model").save(tmp_path / "index")
    index = rw.load(tmp_path / "index")
    distances, found = index.search(rows[[3, 44]], count=80)
    assert found.shape == (2, 50) and found[:, 0].tolist() == ["row 3", "row 44"] and distances[:, 0].max() < 1e-3
    assert index.source_ == "a model"
