"""Mirror symmetry in six bits, with two hidden units (Rumelhart, Hinton and Williams, 1986).

Their one run took 1,425 epochs. It gave mirrored inputs equal and opposite weights, in ratios near
1 : 2 : 4, so that only a symmetric pattern sums to zero. Other seeds find 2 : 3 : 4, which
also works, and some do not converge.
"""

import itertools

import numpy as np

from deltarule import MLPClassifier

X = np.array(list(itertools.product((0, 1), repeat=6)))
y = (X[:, ::-1] == X).all(axis=1)

solved = []
for seed in range(20):
    model = MLPClassifier.textbook(
        hidden_layer_sizes=2,
        learning_rate_init=0.1,
        momentum=0.9,
        batch_size="all",
        start=0.3,
        max_iter=1425,
        random_state=seed,
    ).fit(X, y)
    if model.score(X, y) == 1:
        solved.append(model)
        weights = model.coefs_[0][:, 0]
        ratios = np.sort(abs(weights[:3])) / abs(weights[:3]).min()
        print(f"seed {seed:2}: weights {weights.round(1)}, ratios {ratios.round(1)}")
print(f"{len(solved)} of 20 seeds solved it in 1,425 epochs.")
