"""The papers' stages and the tracker's building blocks, written once for both backends."""
