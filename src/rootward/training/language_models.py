"""Word vectors from a Hugging Face model, as means over each word's pieces."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from rootward.errors import DataError
from rootward.training.batches import fill

LAYERS = 4  # the last ones, whose mean is a piece's contextual vector
BATCH_WORDS = 1000
LONGEST = 512  # pieces; a longer text is read in windows
# Where the processor has them, 16-bit products are three times as fast, and move a vector by about 1%.
HAS_BFLOAT16 = bool(getattr(torch.cpu, "get_capabilities", dict[str, bool])().get("avx512_bf16"))


@lru_cache(maxsize=1)
def load(source: str) -> tuple[Any, Any]:
    """The tokenizer and the encoder. No code or pickle of the model's own is run."""
    try:
        from transformers import AutoModel, AutoTokenizer, logging
    except ImportError:
        raise DataError(
            f"{source!r} is not a file of word vectors, and a Hugging Face model needs: pip install 'rootward[text]'"
        ) from None
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # it would list the weights of each head that an encoder leaves unused
    try:
        tokenizer = AutoTokenizer.from_pretrained(source, add_prefix_space=True, trust_remote_code=False)
        model = AutoModel.from_pretrained(source, use_safetensors=True, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise DataError(
            f"no vectors could be loaded from {source!r}. Give a GloVe or word2vec file, or a Hugging Face model's "
            f"name or folder. ({str(error).splitlines()[0]})"
        ) from None
    finally:
        logging.set_verbosity(verbosity)
    return tokenizer, (model.get_encoder() if model.config.is_encoder_decoder else model).float().eval()


@torch.no_grad()
def input_embeddings(source: str, words: Sequence[str]) -> np.ndarray:
    """A row for each word."""
    tokenizer, model = load(source)
    table = model.get_input_embeddings().weight
    pieces = tokenizer([[word] for word in words], is_split_into_words=True, add_special_tokens=False)["input_ids"]
    ids = torch.tensor([piece for word in pieces for piece in word], dtype=torch.int64)
    starts = torch.tensor([0, *map(len, pieces[:-1])]).cumsum(0)
    return functional.embedding_bag(ids, table, starts).numpy()


@torch.no_grad()
def contextual_vectors(source: str, sentences: list[list[str]]) -> np.ndarray:
    """A row for each word of each sentence, in order."""
    tokenizer, model = load(source)
    lengths = np.array([len(sentence) for sentence in sentences])
    starts, longest = lengths.cumsum() - lengths, min(tokenizer.model_max_length, LONGEST)
    totals, counts = torch.zeros(lengths.sum(), model.config.hidden_size), torch.zeros(lengths.sum(), 1)
    for chosen in fill(np.argsort(lengths, kind="stable"), lengths, None, BATCH_WORDS):
        windows = tokenizer(
            [sentences[index] for index in chosen],
            is_split_into_words=True,
            truncation=True,
            max_length=longest,
            return_overflowing_tokens=True,
        )
        ids = [torch.tensor(window) for window in windows["input_ids"]]
        mask = torch.nn.utils.rnn.pad_sequence([torch.ones_like(window) for window in ids], batch_first=True)
        padded = torch.nn.utils.rnn.pad_sequence(ids, batch_first=True, padding_value=tokenizer.pad_token_id or 0)
        with torch.autocast("cpu", enabled=HAS_BFLOAT16):
            layers = model(input_ids=padded, attention_mask=mask, output_hidden_states=True).hidden_states
        states = torch.stack(layers[-LAYERS:]).float().mean(0)
        for window, sentence in enumerate(windows["overflow_to_sample_mapping"]):
            owners = torch.tensor([-1 if word is None else word for word in windows.word_ids(window)])
            pieces = torch.nonzero(owners >= 0).flatten()
            rows = owners[pieces] + starts[chosen[sentence]]
            totals.index_add_(0, rows, states[window, pieces])
            counts.index_add_(0, rows, torch.ones(len(rows), 1))
    return totals.div_(counts.clamp(min=1)).numpy()
