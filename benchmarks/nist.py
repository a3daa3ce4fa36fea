"""Count correct digits on NIST's least-squares problems: python benchmarks/nist.py DIRECTORY

DIRECTORY holds the .dat files of the Statistical Reference Datasets for linear regression. A count
is the minimum over the coefficients. The exit status is 1 if any of deltarule's is below target.
"""

import re
import sys
from pathlib import Path

import numpy as np
from reporting import print_header, print_row
from sklearn.linear_model import LinearRegression

from deltarule import LeastSquares

TARGETS = {
    **dict.fromkeys(["Norris", "Pontius", "Longley", "NoInt1", "NoInt2"], 10),
    **dict.fromkeys(["Wampler1", "Wampler2", "Wampler3"], 8),
    "Filip": 7,
    **dict.fromkeys(["Wampler4", "Wampler5"], 5),
}
HEADER_LINES, CERTIFIED_DIGITS = 60, 15


def read_problem(path):
    """Return X, y and the certified coefficients by index. B0 is the bias."""
    lines = path.read_text().splitlines()
    matches = (re.fullmatch(r"\s*B(\d+)\s+(\S+)\s+\S+\s*", line) for line in lines[:HEADER_LINES])
    certified = {int(match[1]): float(match[2]) for match in matches if match}
    y, X = np.hsplit(np.loadtxt(lines[HEADER_LINES:]), [1])
    return X ** np.arange(1, max(certified) + 1) if X.shape[1] == 1 else X, y.ravel(), certified


def count_correct_digits(estimator_class, X, y, certified):
    model = estimator_class(fit_intercept=0 in certified).fit(X, y)
    coefficients = np.append(model.intercept_, model.coef_)
    error = max(abs(coefficients[index] / value - 1) for index, value in certified.items())
    return max(0.0, -np.log10(max(error, 10.0**-CERTIFIED_DIGITS)))


def main(directory):
    print_header("problem", "LeastSquares", "scikit-learn", "target")
    missed = False
    for name, target in TARGETS.items():
        problem = read_problem(Path(directory, f"{name}.dat"))
        digits, peer_digits = (
            count_correct_digits(estimator_class, *problem)
            for estimator_class in (LeastSquares, LinearRegression)
        )
        print_row(name, f"{digits:.1f}", f"{peer_digits:.1f}", target)
        missed |= digits < target
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
