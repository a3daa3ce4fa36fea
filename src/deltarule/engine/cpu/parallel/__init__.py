"""Partitioning of work into tasks and kernel calls, and the threads that execute them."""
