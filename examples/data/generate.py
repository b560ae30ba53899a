"""Write the synthetic samples, orders.jsonl.gz and sentences.txt.gz, into the current folder."""

import gzip
import json
import random

CATEGORIES = ["books", "electronics", "garden", "toys", "clothing"]


def orders(count, seed=0):
    """Orders that are flagged when one item is electronics and that same item's quantity is over 5."""
    rng = random.Random(seed)
    for number in range(count):
        items = [
            {
                "category": rng.choice(CATEGORIES),
                "quantity": rng.randint(1, 10),
                "price": round(rng.lognormvariate(3, 1), 2),
            }
            for _ in range(rng.randint(1, 12))
        ]
        yield {
            "id": f"order-{seed}-{number}",
            "customer": {"country": rng.choice(["DE", "FR", "JP", "US"]), "years": rng.randint(0, 15)},
            "express": rng.random() < 0.3,
            "items": items,
            "review": {"flagged": any(item["category"] == "electronics" and item["quantity"] > 5 for item in items)},
        }


def sentences(count, seed=0):
    """Bracketed sentences with a sentiment from 0 to 4 on each node, which "not", "very" and "but" change."""
    rng = random.Random(seed)
    adjectives = {"dull": 1, "slow": 1, "silly": 1, "awful": 0, "plain": 2, "good": 3, "funny": 3, "superb": 4}

    def clause():
        word, mood = rng.choice(list(adjectives.items()))
        phrase = f"({mood} {word})"
        if rng.random() < 0.4:
            mood = min(max(2 + 2 * (mood - 2), 0), 4)
            phrase = f"({mood} (2 very) {phrase})"
        if rng.random() < 0.4:
            mood = 2 + (mood < 2) - (mood > 2)
            phrase = f"({mood} (2 not) {phrase})"
        noun = rng.choice(["film", "plot", "cast", "music", "ending"])
        return f"({mood} (2 (2 the) (2 {noun})) ({mood} (2 is) {phrase}))", mood

    for _ in range(count):
        text, _ = clause()
        if rng.random() < 0.6:
            second, mood = clause()
            text = f"({mood} {text} ({mood} (2 but) {second}))"
        yield text


if __name__ == "__main__":
    for name, lines in {"orders.jsonl.gz": map(json.dumps, orders(1000)), "sentences.txt.gz": sentences(300)}.items():
        with gzip.GzipFile(name, "wb", mtime=0) as file:
            file.write("".join(f"{line}\n" for line in lines).encode())
