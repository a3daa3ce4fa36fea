"""File-to-file operations: train, predict, evaluate and export.

A workflow prints nothing. It returns its result, logs messages to the "deltarule" logger, and
reports long stages to a `ProgressCallback`.
"""
