"""The texts in a table's rows, for a table model or a judge: their summaries, OOD parts, graph and examples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from caveat.bundle.schema import TableInput
from caveat.calibration.fit_ood import Mahalanobis, PartRecipe
from caveat.datasets.examples import Examples
from caveat.datasets.tables.phrases import composed_texts
from caveat.inputs import Batch
from caveat.inputs.batch import NO_TOKEN
from caveat.inputs.columns import feature_columns
from caveat.inputs.text import TOKENIZER
from caveat.inputs.text_rows import TextRowEncoder, text_array
from caveat_training.export import with_encoders
from caveat_training.fit.run import Run
from caveat_training.networks.sentences import SentenceEncoder
from caveat_training.networks.text_heads import TextColumns
from caveat_training.recipes.text_features import TextFeatures, report_unread

_CANDIDATES = 24


class RowTexts:
    """With no text among the features, and so no `backbone`, it adds nothing."""

    def __init__(
        self, schema: TableInput, backbone: SentenceEncoder | None, examples: Examples, run: Run
    ) -> None:
        self._schema, self._examples = schema, examples
        self._arrays = list(map(text_array, range(len(schema.texts))))
        self.files = {TOKENIZER: backbone.tokenizer} if backbone else {}
        batch = TextRowEncoder(schema, self.files.get(TOKENIZER)).encode(examples.inputs)
        if backbone:
            tokens = [ids[ids != NO_TOKEN] for name in self._arrays for ids in batch.arrays[name]]
            report_unread(backbone, tokens, sum(batch.truncated))
            self._features = TextFeatures(backbone, tokens, run)
        self.inputs = self.joined(batch)
        """(N, D + T·F), of all the examples."""
        pairs = zip(schema.features, feature_columns(schema), strict=True)
        flags = [own.start for feature, own in pairs if feature.type == "text"]
        # It sees no truth, so the folds can share it.
        self.columns = TextColumns(self.inputs, batch.tensor.shape[1], flags, SentenceEncoder.PARTS)

    @property
    def ood_parts(self) -> list[PartRecipe]:
        return [Mahalanobis(name, shrinkage=3) for name in self.columns.outputs]

    def joined(self, batch: Batch) -> Tensor:
        """Each row, followed by the summaries of its texts. The batch is of some of the examples."""
        summaries = [self._features(batch.arrays[name]) for name in self._arrays]
        return torch.cat([torch.from_numpy(np.array(batch.tensor)), *summaries], dim=1)

    def graph(self, rest: bytes) -> bytes:
        """The served graph, from one that takes what `joined` gives."""
        if not self._arrays:
            return rest
        return with_encoders(self._features.graph, self._arrays, rest, self.columns.columns)

    def candidates(self, rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        """For the bundle's example: the rows, with composed texts in place of their own."""
        found = [dict(rows[at % len(rows)]) for at in range(_CANDIDATES if self._arrays else len(rows))]
        for feature in self._schema.texts:
            own = filter(None, (row[feature.name] for row in self._examples.inputs))
            texts = composed_texts(own, _CANDIDATES) or [feature.name]
            for at, row in enumerate(found):
                row[feature.name] = texts[at % len(texts)]
        return found
