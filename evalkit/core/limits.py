"""Sizes past which evalkit refuses at once. Each is well above real use; docs/reference.md lists them."""

MB = 1024 * 1024

CONFIG_BYTES = 1 * MB
SUITE_BYTES = 100 * MB
"""A cases, tools or prompt file."""
YAML_BYTES = 10 * MB
RESULTS_BYTES = 1024 * MB
"""A run file, a history, a trials table or another tool's log."""
UNPACKED_BYTES = 1024 * MB
REPLY_BYTES = 10 * MB
NESTING = 64
"""Levels of lists and objects in a case, a config or a call's arguments."""
EXPANDED_VALUES = 5_000_000
"""Values in a YAML file once its aliases are expanded."""
TRIALS_PER_CASE = 10_000
