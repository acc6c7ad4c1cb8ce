"""Decoding and encoding video files with PyAV."""
