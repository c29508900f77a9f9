"""The base family: the classes that the other families are built from."""
