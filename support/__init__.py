"""Helpers that tests/ and bench/ share. None of it is shipped."""
