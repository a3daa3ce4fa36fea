"""The 8-3-8 encoder (Rumelhart, Hinton and Williams, 1986).

An autoencoder reproduces eight one-hot inputs through three hidden units, which must learn a code.
"""

import numpy as np

from deltarule import MLPRegressor

X = np.eye(8)

solved_count = 0
for seed in range(10):
    model = MLPRegressor.textbook(
        3, output_activation="logistic", momentum=0.9, max_iter=2000, random_state=seed
    ).fit(X, X)
    solved_count += np.array_equal(model.predict(X).round(), X)
print(f"{solved_count} of 10 seeds reproduce all eight patterns. The last one's code:")
for pattern in X:
    hidden = model.network_.trace(pattern, pattern, learning_rate=0.5).x[0]
    print(pattern.astype(int), "->", hidden.round(2))
