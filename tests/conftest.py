pytest_plugins = [
    "support.gpu_option",
    "support.backends",
    "support.browser",
    "support.fixtures",
    "support.skips",
]
