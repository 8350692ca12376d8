"""The `python` provider: the user's own agent, as a plain or an async function."""
