"""A judge: logistic regression for whether an outside answer is right, over groups of inputs that can be left out."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from caveat.bundle.schema import TableInput
from caveat.inputs.answers import IN_TEXT, LENGTH, PLACE, REFUSAL
from caveat.inputs.columns import feature_columns
from caveat_training.networks.mlp import Encoding
from caveat_training.networks.text_heads import TextColumns

STATED, ANSWER, CURVE, COLUMNS = "stated", "answer", "curve", "columns"
"""The groups of inputs, beside one for each text."""
# The log odds that an empty answer, a refusal or an answer that is no label starts from.
_NO_ANSWER = -5.0
# Each answer also has weights of its own, for where the outside model gives it wrongly. Chosen by cross-validation.
_OWN_SCALE = 1.75
_EXCLUDED = 1e4
# Where there are more labels, too few examples show which of them the outside model confuses.
_MOST_CONFUSED = 50


class JudgeInputs(nn.Module):
    """From rows and their texts' summaries to each answer's place, its first log odds, and the groups of inputs."""

    def __init__(self, schema: TableInput, labelled: bool, texts: TextColumns, joined: Tensor) -> None:
        """`joined` is from the training rows. This module sees no truth, so the folds share it."""
        super().__init__()
        self.texts, self.labelled = texts, labelled
        own = {
            feature: list(range(at.start, at.stop))
            for feature, at in zip(schema.features, feature_columns(schema), strict=True)
        }
        self.answer = next(columns for feature, columns in own.items() if feature.type == "answer")
        self.stated = [
            at for feature, columns in own.items() if feature.type == "confidence" for at in columns
        ]
        # A date's trend would be drawn out into the future, so only its cycles count.
        self.others = [
            at
            for feature, columns in own.items()
            for at in columns[feature.type == "date" :]
            if feature.type not in ("answer", "confidence") and (feature.type != "text" or feature.missing)
        ]
        self.curve = Encoding(joined[:, self.stated[:1]]) if self.stated else None
        self.columns = Encoding(joined[:, self.others]) if self.others else None

    def forward(self, joined: Tensor) -> tuple[Tensor, Tensor, dict[str, Tensor], list[Tensor]]:
        """Also gives the directions of the texts, for the OOD score."""
        rows, summaries, directions = self.texts(joined)
        answer = rows[:, self.answer]
        places = answer[:, PLACE].long()
        empty = answer[:, IN_TEXT + 1 :].sum(dim=1) if len(self.answer) > IN_TEXT + 1 else 0
        none = (places == 0).float() if self.labelled else answer[:, REFUSAL] + empty
        groups = {
            STATED: torch.cat([none[:, None], *([rows[:, self.stated]] if self.stated else [])], dim=1),
            # Whether the answer stands in the text tells far more than its length does.
            ANSWER: torch.cat([answer[:, LENGTH:], 3 * answer[:, IN_TEXT, None]], dim=1),
        }
        if self.curve:
            groups[CURVE] = self.curve(rows[:, self.stated[:1]])[:, 1:]
        if self.columns:
            plain, ramps = self.columns(rows[:, self.others]).tensor_split([self.columns.smooth_width], dim=1)
            groups[COLUMNS] = torch.cat([plain, ramps / 5], dim=1)
        return (
            places,
            _NO_ANSWER * none,
            groups | dict(zip(self.texts.outputs, summaries, strict=True)),
            directions,
        )


class Judge(nn.Module):
    """For `fit_penalised`. It takes the groups that `scales` names, side by side in that order.

    Where answers are labels, the columns and texts also give each label a logit, as in a classifier, and the
    answer's log odds against its rivals are added. So a wrong answer teaches what its true label looks like.
    """

    scales: Tensor

    def __init__(
        self, scales: Mapping[str, float], widths: Mapping[str, int], answers: int, labelled: bool
    ) -> None:
        """`answers` counts the places, and so includes place 0."""
        super().__init__()
        self.groups, self.answer_scale = list(scales), scales.get(ANSWER, 0.0)
        self.register_buffer(
            "scales", torch.cat([torch.full((widths[name],), scales[name]) for name in scales])
        )
        self.first = sum(widths[name] for name in scales if name in (STATED, ANSWER, CURVE))
        described = len(self.scales) - self.first
        self.weights, self.bias = nn.Parameter(torch.zeros(len(self.scales))), nn.Parameter(torch.zeros(()))
        self.offsets = nn.Parameter(torch.zeros(answers))
        self.rivals = labelled and described > 0
        if self.rivals:
            self.label_weights = nn.Parameter(torch.zeros(described, answers))
            self.answer_weights = nn.Parameter(torch.zeros(answers, described))
            self.confusions = nn.Parameter(torch.zeros(answers if answers <= _MOST_CONFUSED else 1, answers))

    def forward(self, places: Tensor, first: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor | None]:
        """The log odds that each answer is right, and the logits of the labels that it may be instead."""
        odds = (
            first
            + 3 * self.bias
            + inputs @ (self.weights * self.scales)
            + self.answer_scale * self.offsets[places]
        )
        if not self.rivals:
            return odds, None
        described, scales = inputs[:, self.first :], self.scales[self.first :]
        odds = odds + (described * (_OWN_SCALE * scales * self.answer_weights)[places]).sum(dim=1)
        logits = described @ (self.label_weights * scales[:, None])
        logits = logits + self.confusions[places.clamp(max=len(self.confusions) - 1)]
        given = (places[:, None] == torch.arange(len(self.offsets))).float()
        rivals = logits - _EXCLUDED * given
        return odds + (logits * given).sum(dim=1) - rivals.logsumexp(dim=1) + math.log(
            len(self.offsets) - 1
        ), rivals

    def loss(self, places: Tensor, first: Tensor, inputs: Tensor, right: Tensor, instead: Tensor) -> Tensor:
        """`instead` is the place of a wrong answer's true label, and negative where there is none."""
        odds, rivals = self(places, first, inputs)
        loss = binary_cross_entropy_with_logits(odds, right, reduction="none")
        return (
            loss
            if rivals is None
            else loss + cross_entropy(rivals, instead, reduction="none", ignore_index=-1)
        )


class ServedJudge(nn.Module):
    """Its raw outputs are the log odds, how many training rows had the answer, and the stated confidence's log odds."""

    counts: Tensor

    def __init__(self, inputs: JudgeInputs, judge: Judge, counts: Tensor) -> None:
        super().__init__()
        self.inputs, self.judge = inputs, judge
        self.register_buffer("counts", counts)
        self.outputs = ("raw", *inputs.texts.outputs)

    def forward(self, joined: Tensor) -> tuple[Tensor, ...]:
        places, first, groups, directions = self.inputs(joined)
        odds = self.judge(places, first, torch.cat([groups[name] for name in self.judge.groups], dim=1))[0]
        stated = groups[STATED][:, 1] if self.inputs.stated else 0 * odds
        return torch.stack([odds, self.counts[places], stated], dim=1), *directions
