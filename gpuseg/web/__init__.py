"""The page and the HTTP server of `gpuseg annotate`."""
