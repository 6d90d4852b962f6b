"""A tiny real text bundle, made without torch, and the messages that it knows."""

import csv

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from caveat.bundle import Bundle, write_bundle
from caveat.bundle.manifest import Manifest, ModelSpec, Origin
from caveat.bundle.schema import TextInput
from caveat.calibration.calibrate import calibration, calibration_answers
from caveat.calibration.fit_ood import Mahalanobis, Vacuity, fit_ood
from caveat.datasets.examples import Examples
from caveat.engine.network import Network

TOPICS = {
    "billing": ["invoice", "refund", "charge", "card", "price"],
    "delivery": ["parcel", "late", "courier", "track", "address"],
    "login": ["password", "account", "locked", "reset", "email"],
}
FILLERS = ["my", "the", "please", "help", "is", "with", "cafe", ",", "?"]
FOREIGN = ["volcano", "sonnet", "goalkeeper", "comet", "violin", "glacier"]
VOCABULARY = [
    "[PAD]",
    "[UNK]",
    "[CLS]",
    "[SEP]",
    *FILLERS,
    *np.ravel(list(TOPICS.values())).tolist(),
    *FOREIGN,
]
MAX_TOKENS, MAX_CHARACTERS = 16, 2000


def tokenizer():
    made = Tokenizer(models.WordPiece({word: at for at, word in enumerate(VOCABULARY)}, unk_token="[UNK]"))
    made.normalizer, made.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    made.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    # As the hub's files have them.
    made.enable_padding(length=12)
    made.enable_truncation(12)
    return made


def examples(count, seed=0):
    """Messages of 3 to 11 words, with now and then a word of another topic."""
    random, inputs, truths = np.random.default_rng([seed, 2]), [], []
    for _ in range(count):
        label, other = random.choice(list(TOPICS), 2).tolist()
        words = [
            *random.choice(TOPICS[label], random.integers(1, 4)),
            *random.choice(FILLERS, random.integers(2, 8)),
        ]
        words += [random.choice(TOPICS[other])] * (random.random() < 0.3)
        inputs.append({"text": " ".join(random.permutation(words))})
        truths.append(label)
    return Examples(inputs, truths, [f"example {at}" for at in range(count)])


def foreign(count, seed=0):
    random = np.random.default_rng([seed, 3])
    return [" ".join([*random.choice(FOREIGN, 3), *random.choice(FILLERS, 2)]) for _ in range(count)]


def write_table(path, rows, header=("message", "topic")):
    """`rows` are examples, or lists of cells."""
    if isinstance(rows, Examples):
        rows = [(given["text"], truth) for given, truth in zip(rows.inputs, rows.truths, strict=True)]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def build(folder, seed=0):
    """The mean of the words' embeddings, which any padding would move, and a least-squares layer on it."""
    train, validation, calibrating = (
        examples(count, 10_000 + 3 * seed + at) for at, count in enumerate([300, 100, 199])
    )
    spec = ModelSpec(
        task="classification",
        method="ENN",
        input=TextInput(max_tokens=MAX_TOKENS, max_characters=MAX_CHARACTERS, column="message"),
        labels=list(TOPICS),
        label_column="topic",
        example={"text": "my parcel is late"},
    )
    table, words = np.random.default_rng(seed).normal(size=(len(VOCABULARY), 32)), tokenizer()
    words.no_padding()
    means = np.array([table[words.encode(given["text"]).ids].mean(axis=0) for given in train.inputs])
    wanted = 30 * (np.array(train.truths)[:, None] == np.array(spec.labels)) - 8.0
    outward = np.linalg.solve(means.T @ means + 0.1 * np.eye(32), means.T @ wanted)
    graph, files = _graph(table, outward), {"tokenizer.json": tokenizer().to_str().encode()}
    network = Network(spec, graph, threads=1, files=files)
    ood_score = fit_ood(network, [Vacuity(), Mahalanobis("features")], train, validation)
    promises, arrays = calibration(
        calibration_answers(network, ood_score, calibrating), ood_score, "per-class"
    )
    manifest = Manifest(**dict(spec), calibration=promises, origin=Origin(seed=seed, credit="Generated data"))
    return write_bundle(Bundle(manifest, graph, arrays, further_files=files), folder)


def _graph(table, outward):
    describe = helper.make_tensor_value_info
    graph = helper.make_graph(
        [
            helper.make_node("Gather", ["table", "input"], ["words"]),
            helper.make_node("ReduceMean", ["words"], ["features"], axes=[1], keepdims=0),
            helper.make_node("MatMul", ["features", "outward"], ["raw"]),
        ],
        "tiny",
        [describe("input", TensorProto.INT32, ["batch", "tokens"])],
        [
            describe("raw", TensorProto.FLOAT, ["batch", 3]),
            describe("features", TensorProto.FLOAT, ["batch", 32]),
        ],
        [
            numpy_helper.from_array(v.astype(np.float32), n)
            for n, v in dict(table=table, outward=outward).items()
        ],
    )
    return helper.make_model(
        graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)]
    ).SerializeToString()


def write_model(folder, family="Bert", head="Model", **settings):
    """A tiny `transformers` model with random weights, and its tokenizer. Returns the folder's name."""
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = dict(
        vocab_size=len(VOCABULARY), max_position_embeddings=MAX_TOKENS, pad_token_id=0, initializer_range=0.2
    )
    sizes |= dict(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32)
    config = getattr(transformers, f"{family}Config")(**sizes | settings)
    getattr(transformers, family + head)(config).save_pretrained(folder)
    transformers.BertTokenizer(vocab={word: at for at, word in enumerate(VOCABULARY)}).save_pretrained(folder)
    return str(folder)
