"""A search for the most accurate model that fits a budget of flash."""

from ._flash_budget import FlashBudgetSearchCV

__all__ = ["FlashBudgetSearchCV"]
