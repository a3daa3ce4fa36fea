"""Markdown tables, in the form that docs/performance.md holds them."""


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*headings):
    print_row(*headings)
    print("|---" * len(headings) + "|")
