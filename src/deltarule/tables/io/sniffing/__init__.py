"""Heuristics that infer a file's structure: its separator, its header and its non-data rows.

Where the evidence is ambiguous, they raise an error that names the option that resolves it.
"""
