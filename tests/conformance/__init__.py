"""Evaluate a file of reference cases: `python -m tests.conformance FAMILY CASES.json`.

Prints one JSON line for each case. It uses the public interface only, and never reads the
expected values.
"""
