"""The original's layer classes, in a folder for each family, and the machinery that they share.

A class declares itself once, in its own file (`declaration.py`, `members.py`), and `catalogue.py` finds it there.
"""
