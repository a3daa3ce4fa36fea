"""Parsing of cell text as numbers, dates and missing values."""
