"""Whether it got worse. docs/methods.md explains the rules."""
