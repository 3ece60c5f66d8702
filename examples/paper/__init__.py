"""The experiments behind reproduce_paper.py."""
