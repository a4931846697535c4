"""The family `linear`: logistic regression on window statistics.

With a few dozen episodes it adds up many weak signs, where trees can use only a few.
"""

import warnings
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from regrasp.models.families.tabular import member_tables
from regrasp.models.family import (
    DataclassScorer,
    Family,
    FittedFamily,
    InputSteps,
    ScorerOutput,
    TrainingSet,
)
from regrasp.models.segments import LabelInterpretation

PENALTY = 0.03
"""The L2 penalty: it multiplies half the squared weights, and is added to the mean loss."""
ITERATIONS = 60


@dataclass(frozen=True)
class LinearScorer(DataclassScorer):
    weights: Tensor
    """Members x features."""
    biases: Tensor

    def read(self, view: InputSteps) -> ScorerOutput:
        weights = self.weights.mean(0)
        logit = view.features @ weights + self.biases.mean()
        return ScorerOutput(
            logit, lambda step: view.by_input((view.features[step] * weights).clamp(min=0)), logit
        )

    def only(self, member: int) -> "LinearScorer":
        return replace(self, weights=self.weights[[member]], biases=self.biases[[member]])


def fit(data: TrainingSet, interpretation: LabelInterpretation) -> FittedFamily:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    weights = torch.zeros(data.survey.folds, data.sample.features.shape[1])
    biases = torch.zeros(data.survey.folds)
    for member, table in enumerate(member_tables(data, interpretation)):
        regression = LogisticRegression(C=1 / (PENALTY * table.weights.sum()), max_iter=ITERATIONS)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            regression.fit(table.rows, table.is_failing, table.weights)
        weights[member, table.columns] = torch.from_numpy(regression.coef_[0]).float()
        biases[member] = float(regression.intercept_[0])
    return FittedFamily(LinearScorer(data.memory, weights.shape[1], weights, biases))


LINEAR = Family(fit, LinearScorer.restore, rank=4, tests_interpretations=True)
