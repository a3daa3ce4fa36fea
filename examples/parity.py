"""XOR and 4-bit parity, with a hidden unit for each bit (Rumelhart, Hinton and Williams, 1986).

Changing any one bit changes the label, so no plane separates the classes.
"""

import itertools

import numpy as np

from deltarule import MLPClassifier, separability

solved_counts = {}
for bit_count, epoch_count in ((2, 1000), (4, 10_000)):
    X = np.array(list(itertools.product((0, 1), repeat=bit_count)))
    y = X.sum(axis=1) % 2
    print(separability(X, y))
    models = [
        MLPClassifier.textbook(
            bit_count, momentum=0.9, start=1.0, max_iter=epoch_count, random_state=seed
        ).fit(X, y)
        for seed in range(10)
    ]
    solved_counts[bit_count] = solved_count = sum(model.score(X, y) == 1 for model in models)
    print(f"{bit_count} bits: {solved_count} of 10 seeds solved it in {epoch_count:,} epochs.\n")
