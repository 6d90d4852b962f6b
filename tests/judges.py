"""A made-up LLM that routes the messages of `tests.texts`, and its log as it would really be kept."""

import numpy as np

from tests import texts

COLUMNS = ["text", "answer", "confidence", "tier", "truth"]
REFUSALS = ["I'm sorry, I can't help with that.", "As an AI model, I cannot decide.", ""]
_WRITTEN = {0.6: ["0.6", "60%", "medium"], 0.85: ["0.85", "85 %", "High"], 0.95: ["0.95", "95", "very high"]}


def log(count, seed=0, skill=1.0, messy=True):
    """Its stated confidence tells a little. The text tells more, since a wrong answer does not suit it."""
    random, found, rows = np.random.default_rng([seed, 5]), texts.examples(count, seed), []
    for given, truth in zip(found.inputs, found.truths, strict=True):
        stated, tier = random.choice(list(_WRITTEN)), str(random.choice(["free", "paid"]))
        right = random.random() < skill * {0.6: 0.65, 0.85: 0.8, 0.95: 0.88}[stated]
        answer = truth if right else str(random.choice([topic for topic in texts.TOPICS if topic != truth]))
        confidence = float(stated)
        if messy:
            answer = str(random.choice([answer, f" {answer.title()}", f"{answer.upper()}.", f"**{answer}**"]))
            answer = str(random.choice(REFUSALS)) if random.random() < 0.04 else answer
            confidence = str(random.choice([*_WRITTEN[stated] * 10, "", "it depends"]))
        rows.append(dict(zip(COLUMNS, [given["text"], answer, confidence, tier, truth], strict=True)))
    return rows


def write(path, rows):
    return texts.write_table(path, [list(row.values()) for row in rows], list(rows[0]))


def encoder(folder):
    return texts.write_model(folder, hidden_size=64, initializer_range=0.02)
