"""The parts of tools/expert_table.py."""
