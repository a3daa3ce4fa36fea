"""The weights of a single-layer model, in the units of the table's columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from deltarule.model.heads import ClassificationHead, Label
from deltarule.model.model import Model
from deltarule.model.tie_breaking import remove_tie_offsets
from deltarule.tables.features.encoders import NumericEncoder


@dataclass(frozen=True)
class Coefficients:
    """A linear function for each output. `weights` has shape (output_count, feature_count)."""

    feature_names: list[str]
    output_names: Sequence[Label]
    weights: list[list[float]]
    biases: list[float]

    @classmethod
    def from_model(cls, model: Model) -> Self:
        """Fold the centering and scaling of each numeric column into the layer of `model`."""
        network, head = model.members[0], model.head
        weights = network.weights[0].copy()
        biases = remove_tie_offsets(weights, network.biases[0])
        feature_names: list[str] = []
        for encoder in model.columns:
            if isinstance(encoder, NumericEncoder):
                index = len(feature_names)
                weights[index] /= encoder.scale
                biases -= weights[index] * encoder.center
            feature_names += encoder.feature_names
        # A binary classifier has one output, which is for its second class.
        labels = head.classes if isinstance(head, ClassificationHead) else None
        output_names = labels[-head.output_count :] if labels else head.targets
        return cls(feature_names, output_names, weights.T.tolist(), biases.tolist())

    def to_dict(self) -> dict[str, Any]:
        """Return the coefficients under the documented keys of the JSON output."""
        return {"inputs": self.feature_names, "weights": self.weights, "biases": self.biases}
