"""The default table model: from a raw table to a calibrated ensemble, with no tuning.

`fit.fit_ensemble` runs the steps in order, on a `dataset.Dataset` with a `config.TableConfig`.
"""
