"""Checks of a GPU that need nothing but the installed package."""
