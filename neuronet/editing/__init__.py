"""Changing models without training them: edit and convert."""
