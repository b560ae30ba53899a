"""Pretrained vectors, from files and from a tiny random language model."""

import gzip
import pickle

import numpy as np
import pytest
import torch
from click.testing import CliRunner

import rootward as rw
from rootward.cli import main
from rootward.training import language_models
from rootward.training.vector_files import VectorFile
from rootward.training.word_vectors import WordVectors

VECTORS = {"good": [1, 0.5], "fine": [1, 0.25], "bad": [-1, 0.5], "poor": [-1, 2e-3], "3": [0, 1], "é": [2, 2]}
TEXT = "".join(f"{word} {a} {b}\n" for word, (a, b) in VECTORS.items()).encode()
BINARY = [word.encode() + b" " + np.float32(vector).tobytes() for word, vector in VECTORS.items()]
FILES = {
    "glove.txt": TEXT,
    "glove.txt.gz": gzip.compress(TEXT),
    "windows.txt": b"\xef\xbb\xbf" + TEXT.replace(b"\n", b"\r\n\r\n").strip(),
    "spaced.txt": TEXT + b". . . 7 7\ngood 9 9\n",
    "word2vec.vec": b"6 2\n" + TEXT.replace(b"\n", b" \n"),
    "word2vec.bin": b"6 2\n" + b"\n".join(BINARY),
    "unbroken.BIN.gz": gzip.compress(b"6 2\n" + b"".join(BINARY)),
}


def sentences(*texts, **globals):
    """A root without a word, over each text's words."""
    words = [[None, *text.split()] for text in texts]
    parents = [[-1] + [0] * (len(each) - 1) for each in words]
    return rw.Structures.from_parents(parents, nodes={"word": np.concatenate(words)}, globals=globals)


def rows(vectors, structures):
    places, matrix = vectors(structures)
    return matrix[places]


@pytest.mark.parametrize("name", FILES)
def test_each_kind_of_file_gives_the_same_vectors(name, tmp_path):
    (tmp_path / name).write_bytes(FILES[name])
    found = VectorFile(tmp_path / name).vectors([*VECTORS, "Good", "absent"])
    np.testing.assert_array_equal(found, np.float32([*VECTORS.values(), VECTORS["good"], [0, 0]]))


@pytest.mark.parametrize(
    "name, contents, message",
    [
        ("empty.txt", b"", "holds no word vectors"),
        ("prose.txt", b"some words\n", "a word and its numbers"),
        ("short.txt", TEXT + b"odd 1\n", "line 7: 'odd' is not followed by 2 numbers"),
        ("nan.txt", TEXT + b"odd 1 nan\n", "line 7"),
        ("gap.txt", TEXT + b"odd\n" + TEXT, "line 7"),
        ("cut.bin", FILES["word2vec.bin"][:-3], "ends before its 6 words"),
        ("cut.txt.gz", FILES["glove.txt.gz"][:-9], "cannot be read"),
        ("binary.txt", FILES["word2vec.bin"], "must end in .bin"),
    ],
)
def test_damaged_files_are_refused(name, contents, message, tmp_path):
    (tmp_path / name).write_bytes(contents)
    with pytest.raises(rw.FormatError, match=message):
        VectorFile(tmp_path / name).vectors(["good", "odd"])


def test_unseen_words_get_their_vectors_after_saving_and_moving(tmp_path, monkeypatch):
    (path := tmp_path / "glove.txt").write_bytes(TEXT)
    data, unseen = sentences(*["good", "bad"] * 8, liked=["yes", "no"] * 8), sentences("fine", "Poor")
    model = rw.Classifier("childsum-lstm", vectors=path, hidden_size=8, epochs=60).fit(data, "liked")
    model.save(tmp_path / "model.safetensors")
    for copy in model, pickle.loads(pickle.dumps(model)), rw.load(tmp_path / "model.safetensors"):
        assert copy.predict(unseen).tolist() == ["yes", "no"]

    (moved := tmp_path / "moved").mkdir()
    path.rename(moved / path.name)
    with pytest.raises(rw.DataError, match="do not exist"):
        rw.load(tmp_path / "model.safetensors").predict(unseen)
    monkeypatch.chdir(moved)
    assert rw.load(tmp_path / "model.safetensors").predict(unseen).tolist() == ["yes", "no"]
    (moved / path.name).unlink()
    (moved / path.name).write_bytes(TEXT.replace(b" 2 2", b" -2 2"))
    with pytest.raises(rw.DataError, match="no longer holds"):
        rw.load(tmp_path / "model.safetensors").predict(unseen)


def test_the_command_line_takes_vectors_and_names_mistakes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "glove.txt").write_bytes(TEXT)
    (tmp_path / "trees.txt").write_text("(1 (1 good) (1 fine))\n(0 (0 bad) (0 poor))\n" * 10)

    def train(options):
        return CliRunner().invoke(main, f"train trees.txt --target label --epochs 1 --no-baseline {options}")

    assert train("--vectors glove.txt -o model.safetensors").exit_code == 0
    assert rw.load("model.safetensors").blueprint_.input_size == 2
    assert "do not exist" in train("--vectors glvoe.txt").output
    assert "need a model" in train("--contextual").output
    assert "one vector for each word" in train("--vectors glove.txt --contextual").output


@pytest.fixture(scope="module")
def language_model(tmp_path_factory):
    transformers, folder = pytest.importorskip("transformers"), tmp_path_factory.mktemp("model")
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "(", "play", "##ing", "well", "the", "and"]
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    transformers.BertTokenizer(vocabulary, model_max_length=8).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 1, "intermediate_size": 8}
    model = transformers.BertModel(transformers.BertConfig(vocab_size=len(pieces), initializer_range=0.5, **sizes))
    model.eval().save_pretrained(folder)
    return str(folder), model.requires_grad_(False)


def test_input_embeddings_are_means_over_pieces(language_model):
    folder, model = language_model
    found = rows(WordVectors(folder), sentences("playing -LRB-", "well"))
    table, nothing = model.get_input_embeddings().weight.numpy(), np.zeros(8)
    want = np.stack([nothing, table[6:8].mean(0), table[5], nothing, table[8]])
    np.testing.assert_allclose(found, want * found.std() / want.std(), rtol=1e-4)


def test_contextual_vectors_are_means_over_pieces_and_long_texts_are_read_whole(language_model, monkeypatch):
    folder, model = language_model
    monkeypatch.setattr(language_models, "HAS_BFLOAT16", False)

    def read(*pieces):
        return torch.stack(model(torch.tensor([[2, *pieces, 3]]), output_hidden_states=True).hidden_states).mean(0)[0]

    short = read(6, 7, 8)
    want = torch.cat([read(*[9] * 6)[1:-1], read(9, 8)[1:-1], short[1:3].mean(0, True), short[3:4]])
    found = language_models.contextual_vectors(folder, [["the"] * 7 + ["well"], ["playing", "well"]])
    np.testing.assert_allclose(found, want, atol=1e-4)

    vectors = WordVectors(folder, contextual=True)
    together = rows(vectors, sentences("the well", "", "play well"))
    np.testing.assert_allclose(together[-3:], rows(vectors, sentences("play well")), atol=1e-4)
    assert not together[[0, 3, 4]].any() and not np.allclose(together[2], together[6], atol=0.01)


def test_a_folder_without_a_model_is_refused(tmp_path):
    pytest.importorskip("transformers")
    with pytest.raises(rw.DataError, match="no vectors could be loaded"):
        WordVectors(str(tmp_path))(sentences("good"))
