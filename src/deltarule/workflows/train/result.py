"""The result of a training run."""

from dataclasses import dataclass
from typing import Any

from deltarule.evaluation.scores import Scores
from deltarule.model.heads import RegressionHead
from deltarule.model.model import Model
from deltarule.workflows.train.coefficients import Coefficients


@dataclass(frozen=True)
class TrainResult:
    """The outcome of `train_model`.

    Attributes
    ----------
    model : Model
        The saved model.
    scores : Scores
        The scores on the holdout set, the validation file or the cross-validation folds or,
        without `has_holdout`, on the training rows.
    row_count, column_count : int
        The shape of the table as it was read.
    has_holdout : bool
    holdout_description : str
        How the holdout set was chosen.
    time_columns : tuple of str
        The columns by which the holdout rows are the latest, if they are.
    validation_name : str or None
        The validation file, if there was one.
    coefficients : Coefficients or None
        The weights of a single-layer model.
    """

    model: Model
    scores: Scores
    row_count: int
    column_count: int
    has_holdout: bool
    holdout_description: str
    time_columns: tuple[str, ...]
    validation_name: str | None = None
    coefficients: Coefficients | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the result under the documented keys of the JSON output."""
        head = self.model.head
        units = head.units if isinstance(head, RegressionHead) else {}
        return {
            "rows": self.row_count,
            "columns": self.column_count,
            "held_out": self.has_holdout,
            "holdout": {"latest_by": self.time_columns, "description": self.holdout_description},
            **({"validation": self.validation_name} if self.validation_name else {}),
            **({"constructed_features": names} if (names := self.model.constructed_names) else {}),
            **({"units": units} if units else {}),
            **self.scores.to_dict(),
            **(self.coefficients.to_dict() if self.coefficients else {}),
        }
