"""The ways to reach an agent, one file each, behind the interface in `agent`."""
